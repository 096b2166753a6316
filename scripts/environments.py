"""The four TensorFlow stacks, each in a virtual environment made on first use.

Standard library only, because it runs before anything is installed.
"""

from __future__ import annotations

import contextlib
import dataclasses
import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path
from typing import Iterator

from .interpreters import SetupError, find_python, version_of

ROOT = Path(__file__).resolve().parent.parent


@dataclasses.dataclass(frozen=True)
class Stack:
    """What goes into one environment.

    Attributes:
        pythons: The versions that will do, best first.
        requirements: What pip installs beside the project.
        extras: The project's extras, from setup.cfg.
        variables: Environment variables for whatever runs there.
    """

    name: str
    pythons: tuple[str, ...]
    requirements: tuple[str, ...]
    extras: tuple[str, ...] = ("test",)
    variables: dict[str, str] = dataclasses.field(default_factory=dict)


_CURRENT = ("3.11", "3.12", "3.13", "3.10")

STACKS = {
    stack.name: stack
    for stack in (
        Stack(
            "keras3",
            _CURRENT,
            ("tensorflow", "torch==2.13.0"),
            extras=("test", "lint", "packaging", "benchmark", "nmt", "onnx", "torch", "export"),
        ),
        Stack(
            "tf_keras",
            _CURRENT,
            ("tensorflow", "tf_keras"),
            extras=("test", "tf2"),
            variables={"TF_USE_LEGACY_KERAS": "1"},
        ),
        Stack("tf26", ("3.7",), ("tensorflow-cpu==2.6.5",), extras=("test", "nmt", "tf2")),
        Stack(
            "tf115",
            ("3.7",),
            ("tensorflow==1.15.5", "protobuf<3.21", "h5py<3"),
            extras=("test", "tf2"),
        ),
    )
}
DEFAULT = STACKS["keras3"]


class Environment:
    """One stack's virtual environment, with the checkout at `root` installed in editable mode."""

    def __init__(self, stack: Stack, root: Path = ROOT) -> None:
        self.stack = stack
        self.root = root
        self.folder = root / ".venvs" / stack.name
        self.python = self.program("python")

    def program(self, name: str) -> Path:
        return self.folder / "bin" / name

    def variables(self) -> dict[str, str]:
        """The process environment to run in."""
        variables = {"TF_CPP_MIN_LOG_LEVEL": "3", **os.environ}
        variables.pop("TF_USE_LEGACY_KERAS", None)  # The stack decides, not the caller's shell.
        variables.pop("PYTHONDONTWRITEBYTECODE", None)  # pip leaves compiling to the first import.
        return {**variables, **self.stack.variables}

    def prepare(self) -> None:
        """Create, update or repair the environment, unless its stamp shows that it is ready."""
        self.folder.parent.mkdir(exist_ok=True)
        stamp, wanted = self.folder / "requirements.stamp", self._fingerprint()
        with self._lock(self.stack.name):
            runs = version_of(self.python) in self.stack.pythons
            if runs and stamp.exists() and stamp.read_text() == wanted:
                return
            print(f"Preparing {self.folder}. The first time takes minutes.", file=sys.stderr)
            if stamp.exists():
                stamp.unlink()
            if not (runs and self._can_import("pip")):
                self._create()
            self._install()
            stamp.write_text(wanted)  # Last, so that an interrupted run is taken up again.

    @contextlib.contextmanager
    def _lock(self, name: str) -> Iterator[None]:
        with open(self.folder.parent / f".{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _fingerprint(self) -> str:
        # The root counts because an editable install stops working when the checkout moves.
        patterns = (
            "setup.cfg",
            "setup.py",
            "pyproject.toml",
            "tfnpu/_src/engines/native/kernel/*.[ch]",
        )
        metadata = [path.read_bytes() for p in patterns for path in sorted(self.root.glob(p))]
        inputs = (str(self.root), self.stack.requirements, self.stack.extras, metadata)
        return hashlib.sha256(repr(inputs).encode()).hexdigest()

    def _create(self) -> None:
        with self._lock("pythons"):  # Two stacks may need the same download.
            python = find_python(self.stack.pythons, self.folder.parent / "pythons")
        self._run(python, "-m", "venv", "--clear", self.folder)

    def _install(self) -> None:
        # Python 3.7 may bundle a pip too old to install without setup.py. 24.0 is its last.
        self._pip_install("pip==24.0; python_version < '3.8'")
        self._pip_install(*self.stack.requirements)  # The bulk, which stacks can do side by side.
        self._install_checkout()
        if not self._can_import("tensorflow"):
            # An interrupted pip can leave a package that it takes for complete.
            self._install_checkout("--ignore-installed")
            self._run(self.python, "-c", "import tensorflow")

    def _install_checkout(self, *options: str) -> None:
        project = f".[{','.join(self.stack.extras)}]"
        with self._lock("checkout"):  # Every stack writes the same egg-info.
            self._pip_install(*options, *self.stack.requirements, "--editable", project)

    def _pip_install(self, *arguments: str) -> None:
        # Most modules of TensorFlow and PyTorch are never imported, so compiling them is wasted.
        options = ["--quiet", "--disable-pip-version-check", "--no-compile"]
        self._run(self.python, "-m", "pip", "install", *options, *arguments)

    def _can_import(self, module: str) -> bool:
        command = [str(self.python), "-c", f"import {module}"]
        return subprocess.run(command, env=self.variables(), capture_output=True).returncode == 0

    def _run(self, *command: str | Path) -> None:
        words = [str(word) for word in command]
        if subprocess.call(words, cwd=self.root, env=self.variables(), stdout=sys.stderr):
            raise SetupError(
                f"`{' '.join(words)}` failed; its output is above. Fix the cause and run this "
                f"again, or delete {self.folder} to start over."
            )
