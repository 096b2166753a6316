"""Replaces a function of a module as soon as the script has imported that module."""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable

import wrapt  # Every TensorFlow requires it.

from ....cells.authorship import is_installed, is_users
from ...stack import frames, module_of

_OURS = __name__.partition(".verify.")[0]


def patch(module: str, path: str, replacement: Callable[..., Any]) -> None:
    """Have `replacement(original, *args, **kwargs)` answer for `path`, in releases that have it."""

    def apply(loaded: Any) -> None:
        *owners, name = path.split(".")
        owner = functools.reduce(lambda each, part: getattr(each, part, None), owners, loaded)
        original = getattr(owner, name, None) if owner else None
        if original is None:
            return

        @functools.wraps(original)
        def call(*args: Any, **kwargs: Any) -> Any:
            return replacement(original, *args, **kwargs)

        # A built-in function that is stored in a class gets no `self`, and neither does a partial.
        is_builtin = isinstance(original, type(len))
        setattr(
            owner, name, functools.wraps(original)(functools.partial(call)) if is_builtin else call
        )

    wrapt.register_post_import_hook(apply, module)


def callers() -> list[Any]:
    """The running frames, innermost first, without the recorder's."""
    return [frame for frame in frames(sys._getframe()) if not module_of(frame).startswith(_OURS)]


def is_project_code(module: str, file: str) -> bool:
    return is_users(module) and not is_installed(file) and not file.startswith("<")


def is_in_project(frame: Any) -> bool:
    return is_project_code(module_of(frame), frame.f_code.co_filename)


def users_line() -> tuple[str, int]:
    stack = callers()
    frame = next(filter(is_in_project, stack), stack[0])
    return frame.f_code.co_filename, frame.f_lineno


def tensorflow() -> Any:
    return sys.modules["tensorflow"]
