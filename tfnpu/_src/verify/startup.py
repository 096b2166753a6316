"""Starts the watcher when a script that `tfnpu verify` has launched imports tfnpu."""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import os
import sys
from pathlib import Path

# Private. `loops` sets it for the script's process, to the script, its project's folder, the steps
# and the log's path.
VARIABLE = "_TFNPU_VERIFY"


def watch_if_asked() -> None:
    if VARIABLE not in os.environ:
        return
    # Imported here so that other programs do not pay for loading the verifier.
    from . import findings, stopping
    from .watcher import Watcher

    script, folder, steps, log = json.loads(os.environ[VARIABLE])
    record = functools.partial(findings.append, Path(log))
    watcher = Watcher(script, steps, record, stopping.stop_unless_saving, folder)
    until_exit = contextlib.ExitStack()
    until_exit.enter_context(watcher.installed())
    until_exit.callback(lambda: watcher.finish(getattr(sys, "last_value", None)))
    atexit.register(until_exit.close)
