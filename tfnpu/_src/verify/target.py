"""What the user asked to run: a script, a notebook or a module, with its arguments."""

from __future__ import annotations

import dataclasses
import os
import sys
from pathlib import Path

from . import notebooks


@dataclasses.dataclass(frozen=True)
class Target:
    """`name` is a path or a module's name, as the user wrote it."""

    name: str
    arguments: tuple[str, ...] = ()
    is_module: bool = False

    def prepare(self, directory: str, scratch: Path) -> Program:
        """Find the code, as a command that starts in `directory` would."""
        if self.is_module:
            return Program(self, _file_of_module(self.name, directory), directory, directory)
        file = os.path.normpath(os.path.join(directory, self.name))
        if not os.path.isfile(file):
            raise ValueError(
                f"{self.name!r} is not a file. Give the path of a Python script or a notebook."
            )
        if not file.lower().endswith(".ipynb"):
            return Program(self, file, os.path.dirname(os.path.realpath(file)), directory)
        # The code needs a file, since AutoGraph and tracebacks read it from there.
        notebook, code = notebooks.read(file, self.name), scratch / "notebook.py"
        code.write_text(notebook.code, encoding="utf-8")
        return Program(self, str(code), os.path.dirname(file), os.path.dirname(file), notebook)


@dataclasses.dataclass(frozen=True)
class Program:
    """A target that is ready to run.

    Attributes:
        file: The Python file that becomes `__main__`.
        imports: The folder that comes first on `sys.path`.
        directory: The working directory. A notebook's is its own folder, as in Jupyter.
    """

    target: Target
    file: str
    imports: str
    directory: str
    notebook: notebooks.Notebook | None = None

    def place(self, file: str, line: int) -> str:
        """A line of the code that ran, as the user knows it."""
        if self.notebook and file == self.file:
            return f"{self.target.name}:{self.notebook.place(line)}"
        return place(file, line)

    def notes(self) -> list[str]:
        skipped = self.notebook.skipped if self.notebook else []
        return [f"{self.place(self.file, line)} is IPython's, and was skipped" for line in skipped]


def place(file: str, line: int) -> str:
    return f"{os.path.relpath(file) if file.startswith(os.getcwd() + os.sep) else file}:{line}"


def _file_of_module(name: str, directory: str) -> str:
    """Searched without importing its packages, whose code must run only in the script's process."""
    for folder in (directory, *sys.path):
        stem = os.path.join(folder, *name.split("."))
        for file in (os.path.join(stem, "__main__.py"), f"{stem}.py"):
            if os.path.isfile(file):
                return os.path.abspath(file)
    raise ValueError(
        f"There is no module {name!r} to run. Start in the folder that holds it, or set PYTHONPATH."
    )
