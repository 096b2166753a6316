"""Finds where the user's code calls a loop, from the call stack or by parsing the source."""

from __future__ import annotations

import ast
import functools
import os
import sys
from pathlib import Path

from ..cells.authorship import is_installed, is_users
from . import internals
from .stack import frames

_LOOPS = {"npu_dynamic_rnn", "npu_bidirectional_dynamic_rnn"}
# TensorFlow has these names too, so they count only as attributes of our module.
_DROP_INS = {"dynamic_rnn", "bidirectional_dynamic_rnn"}


def caller() -> tuple[str, int]:
    """The file and line of the innermost user's code that is running."""
    stack = list(frames(sys._getframe()))
    frame = next((f for f in stack if is_users(f.f_globals.get("__name__"))), stack[-1])
    file, line = internals.before_autograph(frame.f_code.co_filename, frame.f_lineno, stack)
    return os.path.abspath(file), line


def start_of_call(file: str, line: int) -> int:
    """The first line of the call that spans `line`. Python 3.7 reports a call's last line."""
    return max((lines.start for lines in calls_in(file) if line in lines), default=line)


def project_files(script: str, folder: str) -> list[str]:
    """The script, and the modules that it has imported from `folder` or below."""
    folder = os.path.join(folder, "")
    modules = [module for name, module in list(sys.modules.items()) if is_users(name)]
    files = {os.path.abspath(getattr(module, "__file__", None) or os.sep) for module in modules}
    return [script, *(f for f in sorted(files) if f.startswith(folder) and not is_installed(f))]


@functools.lru_cache(maxsize=None)
def calls_in(file: str) -> list[range]:
    """The lines of each call of a loop in a source file."""
    try:
        nodes = list(ast.walk(ast.parse(Path(file).read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return []
    aliases = [node for node in nodes if isinstance(node, ast.alias)]
    names = _LOOPS | {alias.asname for alias in aliases if alias.asname and alias.name in _LOOPS}
    modules = {alias.asname or alias.name for alias in aliases if alias.name == "npu_rnn"}

    def is_loop(function: ast.expr) -> bool:
        name = getattr(function, "attr", getattr(function, "id", None))
        owner = getattr(getattr(function, "value", None), "id", None)
        return name in names or (name in _DROP_INS and owner in modules)

    return [
        range(node.lineno, 1 + max(getattr(part, "lineno", 0) for part in ast.walk(node)))
        for node in nodes
        if isinstance(node, ast.Call) and is_loop(node.func)
    ]
