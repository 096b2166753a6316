"""A scratch copy of the project for each run, so that no run sees or changes another's files."""

from __future__ import annotations

import collections
import contextlib
import os
import shutil
import subprocess
from pathlib import Path
from typing import Container, Iterator

# What lies beyond these is linked instead, and the journal undoes writes to it.
_MOST_ENTRIES, _MOST_BYTES, _LARGEST_FILE = 5000, 200e6, 20e6


class Workspace:
    """The project is the git repository around the script, or else the working directory.

    Its copy lies at the same path below `tree`. Each folder above it holds links to the real
    neighbours, so that a path such as ../data still works.
    """

    def __init__(self, scratch: Path, script: str) -> None:
        self._scratch, self.tree = scratch, scratch / "tree"
        self._script = Path(script).resolve()
        self._repository = _git(os.path.dirname(self._script), "rev-parse", "--show-toplevel")
        self.root = Path(self._repository or os.getcwd()).resolve()

    def inside(self, path: str | Path) -> str:
        return os.path.normpath(f"{self.tree}{os.path.abspath(path)}")

    def outside(self, path: str) -> str:
        return path[len(str(self.tree)) :] if path.startswith(f"{self.tree}{os.sep}") else path

    def commit(self, revision: str) -> str | None:
        name = f"{revision}^{{commit}}"
        is_option = revision.startswith("-")
        return None if is_option else _git(self.root, "rev-parse", "--verify", "--quiet", name)

    def is_at_commit(self) -> bool:
        """Whether today's files are those of the commit that was last copied."""
        return self._git_on_commit("diff", "--quiet", "--no-ext-diff") is not None

    @contextlib.contextmanager
    def copied(self, commit: str | None = None, folder: str | None = None) -> Iterator[None]:
        """Make the copy, with a `commit` or an older `folder` in place of today's files."""
        copy = Path(self.inside(self.root))
        try:
            copy.mkdir(parents=True)
            left_out = self._clone(copy, commit) if self._repository else set()
            if folder:
                here = Path(self.inside(os.getcwd()))
                here.mkdir(parents=True, exist_ok=True)
                self._fill(here, Path(folder).resolve(), ())
            self._fill(copy, self.root, left_out)
            for parent in self.root.parents:
                for neighbour in _entries(parent):
                    if not os.path.lexists(self.inside(neighbour)):
                        os.symlink(neighbour, self.inside(neighbour))
            yield
        finally:
            shutil.rmtree(self.tree, ignore_errors=True)

    def _clone(self, copy: Path, commit: str | None) -> set[Path]:
        """Give the copy a repository of its own. Returns the files that only `commit` may give."""
        _git(self.root, "clone", "--quiet", "--shared", "--no-checkout", ".", str(copy))
        if not commit:
            return set()
        for words in (["read-tree", commit], ["checkout-index", "--all", f"--prefix={copy}/"]):
            if self._git_on_commit(*words) is None:
                raise RuntimeError(f"git cannot read the files of {commit}. Pass a copy's path.")
        tracked = _git(self.root, "ls-files", "-z", "*.py", "*.ipynb") or ""
        # An untracked script would be compared with itself.
        return {self._script, *(self.root / name for name in tracked.split("\0") if name)}

    def _git_on_commit(self, *words: str) -> str | None:
        """Runs in the user's repository, which has filters such as LFS, on an index of ours."""
        index = str(self._scratch / "index")
        return _git(self.root, "-c", "core.splitIndex=false", *words, GIT_INDEX_FILE=index)

    def _fill(self, copy: Path, source: Path, left_out: Container[Path]) -> None:
        """Add what `copy` lacks, the shallowest entries first."""
        pending = collections.deque([(copy, source)])
        entries = size = 0
        while pending:
            into, folder = pending.popleft()
            for entry in _entries(folder):
                new, entries = into / entry.name, entries + 1
                if entry in left_out or entry == self._scratch or entry.name == ".git":
                    continue
                is_folder = os.path.isdir(entry) and not entry.is_symlink()
                if os.path.lexists(new):
                    if is_folder and new.is_dir() and not new.is_symlink():
                        pending.append((new, entry))
                elif entry.is_symlink():
                    new.symlink_to(os.readlink(entry))
                elif entries > _MOST_ENTRIES or not os.access(entry, os.R_OK):
                    new.symlink_to(entry)
                elif is_folder and not _is_environment(entry):
                    new.mkdir()
                    pending.append((new, entry))
                elif entry.is_file() and entry.stat().st_size <= min(
                    _LARGEST_FILE, _MOST_BYTES - size
                ):
                    size += Path(shutil.copy2(entry, new)).stat().st_size
                else:
                    new.symlink_to(entry)


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except PermissionError:
        return []


def _is_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / sign) for sign in ("pyvenv.cfg", "conda-meta"))


def _git(folder: str | Path, *words: str, **variables: str) -> str | None:
    """What git prints, or None if it fails or is not installed."""
    command, environment = ["git", "-C", str(folder), *words], {**os.environ, **variables}
    try:
        done = subprocess.run(command, env=environment, capture_output=True, check=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout).rstrip("\n")
