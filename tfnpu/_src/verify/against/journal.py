"""Keeps what a run is about to overwrite outside its scratch copy, and puts it back afterwards."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import threading
from pathlib import Path


class Journal:
    """The script's process calls `keep`, and the command calls `undo` however that has ended."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._log = folder, folder / "journal.jsonl"
        self._kept: set[str] = set()
        self._absent: list[str] = []
        self._lock = threading.RLock()

    def keep(self, path: str, is_new: bool = False) -> None:
        """Note the state of an absolute path, once. `is_new` says that the run has just made it."""
        with self._lock:
            if path in self._kept or any(path.startswith(new + os.sep) for new in self._absent):
                return
            self._kept.add(path)
            if is_new or not os.path.lexists(path):
                while not os.path.lexists(os.path.dirname(path)):
                    path = os.path.dirname(path)
                self._absent.append(path)
                self._note(path, "absent")
            elif os.path.islink(path) or os.path.isfile(path):
                copy = str(self._folder / f"kept-{os.getpid()}-{len(self._kept)}")
                shutil.copy2(path, copy, follow_symlinks=False)
                self._note(path, "file", copy)
            elif os.path.isdir(path):
                self._note(path, "folder")

    def undo(self) -> list[str]:
        """Returns a sentence for each path that could not be put back."""
        lines = self._log.read_text(encoding="utf-8").splitlines() if self._log.exists() else []
        failures = []
        for path, state, copy in map(json.loads, reversed(lines)):
            try:
                _restore(path, state, copy)
            except OSError as error:
                failures.append(f"{path} could not be put back as it was: {error.strerror}")
                if copy:  # Out of the scratch folder, which is about to be deleted.
                    saved = shutil.move(copy, tempfile.mkdtemp(prefix="tfnpu-saved-"))
                    failures[-1] += f". Its earlier contents are in {saved}"
        return failures

    def _note(self, path: str, state: str, copy: str = "") -> None:
        with self._log.open("a", encoding="utf-8") as file:
            file.write(json.dumps([path, state, copy]) + "\n")


def _restore(path: str, state: str, copy: str) -> None:
    is_folder = os.path.isdir(path) and not os.path.islink(path)
    if state == "folder":
        os.makedirs(path, exist_ok=True)
    elif state == "file":
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if is_folder:
            shutil.rmtree(path)
        elif os.path.islink(path) or (os.path.islink(copy) and os.path.lexists(path)):
            os.remove(path)
        # In place, so that the file keeps its owner and its other hard links.
        shutil.copy2(copy, path, follow_symlinks=False)
    elif is_folder:
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.remove(path)
