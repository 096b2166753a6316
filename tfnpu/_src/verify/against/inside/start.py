"""Installs every part of the recorder."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
from pathlib import Path
from typing import Any

from ....cells.authorship import is_installed
from ..journal import Journal
from ..trace import Trace
from . import eager, keras_calls, sessions, writes
from .randomness import Randomness
from .recorder import Recorder
from .variables import Variables


def record(settings: dict[str, Any]) -> None:
    folder, root = Path(settings["folder"]), settings["root"]
    # PYTHONPATH or an editable install may point into the project, and must find this run's copy.
    sys.path[:] = [_in_copy(entry, root, settings["tree"]) for entry in sys.path]
    sys.path_hooks.insert(0, functools.partial(_finder_in_copy, root, settings["tree"]))
    trace = Trace(folder)
    original = Trace(Path(settings["original"])) if "original" in settings else None
    variables = Variables(trace, original)
    recorder = Recorder(trace, original, variables, settings["steps"], root)
    randomness = Randomness(recorder.unchecked, settings["shuffles"])
    randomness.install()
    sessions.install(recorder, variables)
    eager.install(recorder, variables, randomness)
    keras_calls.install(recorder, settings["shuffles"])
    writes.install(Journal(folder), settings["scratch"])
    atexit.register(recorder.finish)


def _finder_in_copy(root: str, tree: str, entry: str) -> Any:
    """The finder for an absolute path that the script itself adds to `sys.path`."""
    copy = _in_copy(entry, root, tree)
    for hook in sys.path_hooks if copy != entry else ():
        with contextlib.suppress(ImportError):
            return hook(copy)
    raise ImportError(entry)


def _in_copy(entry: str, root: str, tree: str) -> str:
    path = os.path.realpath(entry)
    is_in_project = (path + os.sep).startswith(os.path.join(root, "")) and not is_installed(path)
    is_python = path.startswith((os.path.join(sys.base_prefix, "lib", ""), tree))
    return tree + path if is_in_project and not is_python else entry
