"""Finds the scripts and notebooks to process, obeying `.gitignore` and `--exclude`."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

PathCallback = Callable[[str, str], None]


@dataclass(frozen=True)
class _Patterns:
    folder: str
    """The absolute path, with a closing separator, that the patterns are relative to."""
    spec: GitIgnoreSpec

    def verdict(self, absolute: str) -> bool | None:
        """True if the path is excluded, False if it is re-included, None if no pattern matches."""
        if not absolute.startswith(self.folder):
            return None
        return self.spec.check_file(absolute.removeprefix(self.folder)).include


@dataclass(frozen=True)
class Finder:
    exclude: GitIgnoreSpec
    use_gitignore: bool
    on_error: PathCallback
    on_skip: PathCallback

    def find(self, paths: Iterable[str]) -> Iterator[str]:
        """Yields the files named, and the scripts and notebooks in the folders named, each once."""
        seen = set()
        for path in paths:
            found = self._walk(path) if os.path.isdir(path) else [(path, os.path.realpath(path))]
            for file, target in found:
                if target not in seen:
                    seen.add(target)
                    yield file

    def _walk(self, root: str) -> Iterator[tuple[str, str]]:
        """Yields each file's path as it is shown, and its real path."""
        real_root = os.path.join(os.path.realpath(root), "")
        bases = {real_root, os.path.join(os.getcwd(), "")} if len(self.exclude) else set()
        excludes = _not_excluding(real_root, [_Patterns(base, self.exclude) for base in bases])
        above = [p for folder in _folders_above(real_root) for p in self._gitignore(folder)]
        shown_root = "" if Path(root) == Path() else str(Path(root))

        pending = [(shown_root, real_root, _not_excluding(real_root, above))]
        while pending:
            shown, real, inherited = pending.pop()
            try:
                entries = sorted(os.scandir(real), key=lambda entry: entry.name)
            except OSError as error:
                self.on_error(shown or root, f"cannot read: {error.strerror}")
                continue
            names = {entry.name for entry in entries}
            if "pyvenv.cfg" in names and real != real_root:
                self.on_skip(shown, "a virtual environment")
                continue
            # As in Git, a nested repository does not inherit the outer one's patterns.
            ignores = [] if ".git" in names else inherited
            ignores = self._gitignore(real) + ignores if ".gitignore" in names else ignores

            subfolders = []
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                if not is_folder and not entry.name.lower().endswith((".py", ".ipynb")):
                    continue
                path = os.path.join(shown, entry.name)
                absolute = entry.path + os.sep if is_folder else entry.path
                if is_folder and (entry.name.startswith(".") or entry.name == "site-packages"):
                    self.on_skip(path, "hidden, or installed packages")
                elif any(patterns.verdict(absolute) for patterns in excludes):
                    self.on_skip(path, "matches --exclude")
                elif _is_ignored(absolute, ignores):
                    self.on_skip(path, "matches .gitignore")
                elif is_folder:
                    subfolders.append((path, absolute, ignores))
                else:
                    yield path, os.path.realpath(absolute) if entry.is_symlink() else absolute
            pending += reversed(subfolders)

    def _gitignore(self, folder: str) -> list[_Patterns]:
        file = Path(folder, ".gitignore")
        if not (self.use_gitignore and os.path.isfile(file)):
            return []
        try:
            lines = file.read_text("utf-8-sig", "surrogateescape").split("\n")
        except OSError as error:
            self.on_error(str(file), f"cannot read: {error.strerror}")
            return []
        valid = []
        for line in lines:
            with contextlib.suppress(ValueError, re.error):  # Git skips an invalid pattern too.
                GitIgnoreSpec.from_lines([line])
                valid.append(line)
        return [_Patterns(folder, GitIgnoreSpec.from_lines(valid))]


def _folders_above(folder: str) -> list[str]:
    """The folder's parents up to the repository's root, nearest first. Empty if it is in none."""
    parents = Path(folder).parents
    for count, parent in enumerate(parents, start=1):
        if os.path.exists(parent / ".git"):
            return [os.path.join(above, "") for above in parents[:count]]
    return []


def _not_excluding(root: str, candidates: list[_Patterns]) -> list[_Patterns]:
    """The candidates, without those that would exclude the folder that the user named."""
    return [p for p in candidates if p.folder == root or not p.verdict(root)]


def _is_ignored(absolute: str, nearest_first: Sequence[_Patterns]) -> bool:
    verdicts = (patterns.verdict(absolute) for patterns in nearest_first)
    return next((verdict for verdict in verdicts if verdict is not None), False)
