"""Lets `tfnpu verify` intercept every call of a loop, without the loop importing it."""

from __future__ import annotations

import functools
from typing import Any, Callable, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])

# If set, it is called as `interceptor(loop, args, kwargs)` in place of the loop.
interceptor: Callable[[Callable[..., Any], Any, Any], Any] | None = None
# If set, `on_kept(cell, results, why)` gives the results of a call that TensorFlow's loop runs.
on_kept: Callable[[Any, Any, str], Any] | None = None


def interceptable(loop: _Function) -> _Function:
    @functools.wraps(loop)
    def call(*args: Any, **kwargs: Any) -> Any:
        return loop(*args, **kwargs) if interceptor is None else interceptor(loop, args, kwargs)

    return cast(_Function, call)
