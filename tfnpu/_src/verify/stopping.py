"""Ends the script from wherever it is, even inside a session's run."""

from __future__ import annotations

import contextlib
import gc
import io
import multiprocessing
import os
import re
import sys

from ..cells.authorship import is_users
from .stack import frames

# While something is still to be compared, a script may go on for this many times --steps.
EXTRA_RUNS_FACTOR = 10

_SAVES = re.compile(r"_?(save|export|write)(_|$)|_?(async_save|maybe_save)")


def stop_unless_saving() -> None:
    """Exit the process. An exception would not do: the script could catch it, or have threads.

    Returns instead if TensorFlow or Keras is writing a checkpoint. The caller tries again later.
    """
    if _is_saving():
        return
    _flush()
    if not _is_saving():
        _exit()


def stop() -> None:
    """The same for a run whose files are thrown away, so that it need not finish saving."""
    _flush()
    _exit()


def _exit() -> None:
    for worker in multiprocessing.active_children():
        worker.terminate()
    os._exit(0)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr, *_open_files()):
        with contextlib.suppress(Exception):
            stream.flush()


def _open_files() -> list[io.IOBase]:
    return [each for each in gc.get_objects() if issubclass(type(each), io.IOBase)]


def _is_saving() -> bool:
    return any(
        _SAVES.match(frame.f_code.co_name) and not is_users(frame.f_globals.get("__name__"))
        for innermost in sys._current_frames().values()
        for frame in frames(innermost)
    )
