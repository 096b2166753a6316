"""Finds the project that a file belongs to, which may reach beyond the paths that were named."""

import contextlib
import itertools
import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from ..base.errors import FileError
from . import files
from .discovery import Finder

_MOST_FILES = 5000
_MOST_SUBFOLDERS = 20
_MOST_SUBFOLDERS_WITH_NO_SIGN = 6
_MARKS_A_TOP = re.compile(r"\.git|setup\.py|pyproject\.toml|requirements\.txt|readme.*", re.I)


class Location(NamedTuple):
    path: str
    """The file's absolute path."""
    top: str
    """The folder that holds every file that it may import, or be imported by."""
    home: str
    """The nearest folder above it that looks like a project or was named, or else its own."""


class Projects:
    def __init__(self, named: Sequence[str], use_gitignore: bool) -> None:
        self._named = {Path(os.path.realpath(path)) for path in (*named, os.curdir)}
        self._finder = Finder(GitIgnoreSpec([]), use_gitignore, _ignore, _ignore)
        self._entries = cache(_entries)
        self.files = cache(self._files)

    def locate(self, path: str) -> Location:
        file = Path(os.path.realpath(path))
        folders = list(file.parents[: file.parents.index(self._limit(file.parent)) + 1])
        folders[1:] = itertools.takewhile(self._is_one_project, folders[1:])
        while len(folders) > 1 and not (
            self._has_sign(folders[-1]) or self._is_package(folders[-2])
        ):
            folders.pop()
        named = (each for each in folders if each in self._named)
        home = next(filter(self._is_marked, folders), None) or next(named, file.parent)
        return Location(str(file), str(folders[-1]), str(home))

    def _files(self, folder: str) -> list[str]:
        return list(itertools.islice(self._finder.find([folder]), _MOST_FILES + 1))

    def _limit(self, folder: Path) -> Path:
        """The highest folder that there is a reason to look in."""
        above = [folder, *folder.parents]
        if repository := next((each for each in above if ".git" in self._entries(each)), None):
            return repository
        reasons = [each for each in above if each in self._named]
        reasons += itertools.islice(filter(self._is_marked, above), 1)
        limit = max(reasons, key=above.index, default=folder)
        while limit != limit.parent and self._is_package(limit):
            limit = limit.parent
        return limit

    def _is_marked(self, folder: Path) -> bool:
        return any(map(_MARKS_A_TOP.fullmatch, self._entries(folder)))

    def _has_sign(self, folder: Path) -> bool:
        """Whether anything suggests that the folder is more than a shelf for other folders."""
        has_scripts = any(name.endswith(".py") for name in self._entries(folder))
        return has_scripts or self._is_marked(folder) or folder in self._named

    def _is_package(self, folder: Path) -> bool:
        """Whether the folder has an `__init__.py`, or a script beside it imports it."""
        if "__init__.py" in self._entries(folder):
            return True
        imports_it = re.compile(rb"(from|import) +%s\b" % re.escape(os.fsencode(folder.name)))
        for name in self._entries(folder.parent):
            with contextlib.suppress(FileError):
                if name.endswith(".py") and imports_it.search(
                    files.read(str(folder.parent / name))
                ):
                    return True
        return False

    def _is_one_project(self, folder: Path) -> bool:
        """False for a collection of projects, such as a model zoo or a home folder."""
        entries = self._entries(folder)
        is_one = entries.keys() & {"__init__.py", "setup.py", "pyproject.toml"}
        most = _MOST_SUBFOLDERS if self._has_sign(folder) else _MOST_SUBFOLDERS_WITH_NO_SIGN
        if sum(entries.values()) > most and not is_one:
            return False
        return len(self.files(str(folder))) <= _MOST_FILES


def _entries(folder: Path) -> dict[str, bool]:
    """Each name in the folder, and whether it is a subfolder."""
    try:
        return {entry.name: entry.is_dir() for entry in os.scandir(folder)}
    except OSError:
        return {}


def _ignore(_path: str, _reason: str) -> None:
    """A file that was not named is only read, so a problem with it is not an error."""
