"""Find a Python of a given version, or have conda make one. Standard library only."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Iterator, Sequence


class SetupError(Exception):
    """An environment cannot be made. The message says what to do."""


def find_python(versions: Sequence[str], downloads: Path) -> Path:
    """An interpreter of the first of `versions` there is, or else a new one under `downloads`."""
    for version in versions:
        for candidate in _candidates(version, downloads):
            # Being on PATH is not enough: pyenv has shims for versions that it refuses to run.
            if version_of(candidate) == version:
                return candidate
    return _download(versions[0], downloads)


def version_of(python: Path) -> str | None:
    """Its version, such as "3.7", or None if it does not run."""
    command = [str(python), "-c", "import sys; print('%d.%d' % sys.version_info[:2])"]
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def _candidates(version: str, downloads: Path) -> Iterator[Path]:
    on_path = shutil.which(f"python{version}")
    if on_path:
        yield Path(on_path)
    yield Path(sys.executable)
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    yield from sorted(pyenv.glob(f"versions/{version}.*/bin/python"))
    yield downloads / version / "bin" / "python"


def _download(version: str, downloads: Path) -> Path:
    conda = shutil.which("micromamba") or shutil.which("conda")
    if conda is None:
        raise SetupError(
            f"Python {version} is needed and was not found. Put python{version} on PATH, run "
            f"`pyenv install {version}`, or install micromamba or conda and try again."
        )
    prefix = downloads / version
    shutil.rmtree(prefix, ignore_errors=True)  # Conda refuses what an interrupted run left.
    create = [conda, "create", "--yes", "--quiet", "--prefix", str(prefix)]
    channel = ["--override-channels", "--channel", "conda-forge"]
    if subprocess.call([*create, *channel, f"python={version}"], stdout=sys.stderr):
        raise SetupError(f"{conda} could not install Python {version}; its output is above.")
    return prefix / "bin" / "python"
