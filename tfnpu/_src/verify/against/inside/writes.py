"""Tells the journal about each file outside the scratch folder before the script changes it.

It sees what goes through Python, h5py, `tf.io.gfile`, checkpoints and summary writers.
"""

from __future__ import annotations

import functools
import glob
import os
import threading
from typing import Any, Callable

from ..journal import Journal
from . import patches

_TF = "tensorflow.python"
_FILE_IO = f"{_TF}.lib.io.file_io"
# By module, the functions that change all of the paths in their first so many arguments.
_CHANGES = {
    "os": {"remove": 1, "unlink": 1, "rmdir": 1, "rename": 2, "replace": 2, "truncate": 1},
    "shutil": {"rmtree": 1},
    "pathlib": {"Path.unlink": 1, "Path.rmdir": 1, "Path.rename": 2, "Path.replace": 2},
    _FILE_IO: {"delete_file_v2": 1, "delete_recursively_v2": 1, "rename_v2": 2},
}
# By module, the functions that make the path at this position.
_MAKES = {
    "os": {"mkdir": 0, "symlink": 1, "link": 1},
    "pathlib": {"Path.mkdir": 0, "Path.touch": 0},
    _FILE_IO: {"create_dir_v2": 0, "recursive_create_dir_v2": 0, "copy_v2": 1},
    f"{_TF}.lib.io.tf_record": {"TFRecordWriter.__init__": 1},
}
# Functions that open the path at this position, with the mode after it.
_OPENS = [
    ("builtins", "open", 0),
    ("io", "open", 0),
    ("pathlib", "Path.open", 0),
    ("os", "open", 0),
    ("h5py._hl.files", "File.__init__", 1),
    (_FILE_IO, "FileIO.__init__", 1),
]
# Functions whose C++ writes files that start with the path at this position, and this suffix.
_WRITES_PREFIX = [
    (f"{_TF}.training.saver", "Saver.save", 2, ""),
    (f"{_TF}.training.tracking.util", "TrackableSaver.save", 1, ""),
    (f"{_TF}.checkpoint.checkpoint", "TrackableSaver.save", 1, ""),
    (f"{_TF}.summary.writer.event_file_writer", "EventFileWriter.__init__", 1, "/events.out"),
    (f"{_TF}.ops.summary_ops_v2", "create_file_writer_v2", 0, "/events.out"),
]
# What those functions call their paths.
_KEYWORDS = ("src", "dst", "target", "path", "file", "name", "save_path", "file_prefix", "logdir")


def install(journal: Journal, scratch: str) -> None:
    guard = _Guard(journal, scratch)
    for module, functions in _CHANGES.items():
        for name, number in functions.items():
            patches.patch(module, name, functools.partial(guard.change, number))
    for module, functions in _MAKES.items():
        for name, position in functions.items():
            patches.patch(module, name, functools.partial(guard.make, position))
    for module, name, position in _OPENS:
        patches.patch(module, name, functools.partial(guard.open, position))
    for module, name, position, suffix in _WRITES_PREFIX:
        patches.patch(module, name, functools.partial(guard.write_prefix, position, suffix))


class _Guard:
    def __init__(self, journal: Journal, scratch: str) -> None:
        self._journal, self._left_alone = journal, (scratch + os.sep, "/dev/", "/proc/", "/sys/")
        self._keeping = threading.local()

    def change(self, number: int, original: Any, *args: Any, **kwargs: Any) -> Any:
        for path in _paths(args[:number], kwargs):
            entry = _entry(path)
            self._keep(entry)
            if not os.path.islink(entry) and original.__name__ != "rmdir":
                for folder, folders, files in os.walk(entry):
                    for name in (*folders, *files):
                        self._keep(os.path.join(folder, name))
        return original(*args, **kwargs)

    def make(self, position: int, original: Any, *args: Any, **kwargs: Any) -> Any:
        for path in _paths(args[position : position + 1], kwargs):
            self._keep(os.path.realpath(path))
        return original(*args, **kwargs)

    def open(self, position: int, original: Any, *args: Any, **kwargs: Any) -> Any:
        mode = next(iter(args[position + 1 :]), kwargs.get("flags", kwargs.get("mode", "r")))
        writing = os.O_WRONLY | os.O_RDWR | os.O_CREAT
        # Old releases of h5py take None for "append".
        if mode & writing if isinstance(mode, int) else set(mode or "a") & set("wax+"):
            return self.make(position, original, *args, **kwargs)
        return original(*args, **kwargs)

    def write_prefix(
        self, position: int, suffix: str, original: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> Any:
        prefixes = [path + suffix for path in _paths(args[position : position + 1], kwargs)]

        def matches() -> set[str]:
            return {
                _entry(path) for each in prefixes for path in glob.glob(glob.escape(each) + "*")
            }

        for prefix in prefixes:
            self._keep(os.path.realpath(os.path.dirname(prefix)))
        before = matches()
        for path in before if not suffix else ():  # Event files get new names.
            self._keep(path)
        try:
            return original(*args, **kwargs)
        finally:
            for path in matches() - before:
                self._keep(path, is_new=True)

    def _keep(self, path: str, is_new: bool = False) -> None:
        if path.startswith(self._left_alone) or getattr(self._keeping, "now", False):
            return
        self._keeping.now = True
        try:
            self._journal.keep(path, is_new)
        finally:
            self._keeping.now = False


def _paths(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[str]:
    if any(key.endswith("dir_fd") and value is not None for key, value in kwargs.items()):
        return []  # As in `shutil.rmtree`, whose whole folder has been kept.
    values = [*args, *(kwargs[key] for key in _KEYWORDS if key in kwargs)]
    paths = [os.fsdecode(each) for each in values if isinstance(each, (str, bytes, os.PathLike))]
    return [path for path in paths if "://" not in path and "\0" not in path]


def _entry(path: str) -> str:
    """The real path of a folder's entry, which may itself be a link."""
    folder, name = os.path.split(path)
    is_entry = name not in ("", ".", "..")
    return os.path.join(os.path.realpath(folder), name) if is_entry else os.path.realpath(path)
