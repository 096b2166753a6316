"""Starts the watcher when a script that `tfnpu verify` has launched imports tfnpu."""

from __future__ import annotations

import os

from ..loop import hook

# Private. `launch` sets it for the script's process, to the watcher's settings.
VARIABLE = "_TFNPU_VERIFY"


def watch_if_asked() -> None:
    if VARIABLE in os.environ:
        from .watcher import Watcher  # Imported here so that other programs never load it.

        hook.interceptor = Watcher.for_this_process(os.environ[VARIABLE]).call
