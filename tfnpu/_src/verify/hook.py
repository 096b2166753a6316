"""The one place where `tfnpu verify` enters a script's calls."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING, Any, Callable, TypeVar, cast

if TYPE_CHECKING:
    from .watcher import Watcher

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Private: the command sets it for the script's process.
VARIABLE = "_TFNPU_VERIFY"


def _start() -> Watcher | None:
    if VARIABLE not in os.environ:
        return None
    from .watcher import Watcher

    return Watcher.for_this_process(os.environ[VARIABLE])


watcher = _start()


def watched(loop: _Function) -> _Function:
    @functools.wraps(loop)
    def call(*args: Any, **kwargs: Any) -> Any:
        return loop(*args, **kwargs) if watcher is None else watcher.call(loop, args, kwargs)

    return cast(_Function, call)
