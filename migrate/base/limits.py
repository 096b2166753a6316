"""The largest input that is accepted. Each limit is far above what real projects hold."""

import ast
import contextlib
import sys
from collections.abc import Iterator

from .errors import FileError

MAX_FILE_BYTES = 256_000_000
"""Notebooks with their outputs reach tens of megabytes."""
MAX_CODE_CHARACTERS = 4_000_000
"""The limit for a script that has to be parsed, or for a notebook's code cells together."""
MAX_DEPTH = 500
"""The limit on the syntax tree's depth. Each `elif` and each `+` in a chain adds a level."""

RECURSION_LIMIT = 12 * MAX_DEPTH
"""libcst takes several Python frames for each level."""
TOO_DEEP = f"the code is nested too deeply: the limit is {MAX_DEPTH} levels"


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise FileError(f"too large: the limit is {MAX_FILE_BYTES // 10**6} MB for a file")


def check_code_size(text: str) -> None:
    if len(text) > MAX_CODE_CHARACTERS:
        raise FileError(f"too large: the limit is {MAX_CODE_CHARACTERS:,} characters of code")


@contextlib.contextmanager
def room_to_recurse() -> Iterator[None]:
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(usual + RECURSION_LIMIT)
    try:
        yield
    except RecursionError as error:
        raise FileError(f"cannot parse: {TOO_DEEP}") from error
    finally:
        sys.setrecursionlimit(usual)


def check_depth(root: ast.AST) -> None:
    """Call this before libcst's parser, where deep nesting overflows the stack and crashes."""
    pending = [(root, 0)]
    while pending:
        node, depth = pending.pop()
        if _is_too_short_to_matter(node, depth):
            continue
        # `ast` keeps the terms of `a or b or c`, and a comprehension's loops, in a flat list.
        # libcst nests them, so each counts as a level.
        chain = node.values if isinstance(node, ast.BoolOp) else getattr(node, "generators", ())
        depth += len(chain) or 1
        if depth > MAX_DEPTH:
            raise FileError(f"cannot parse: {TOO_DEEP}")
        pending += [(child, depth) for child in ast.iter_child_nodes(node)]


def _is_too_short_to_matter(node: ast.AST, depth: int) -> bool:
    """Whether the node is on one line that cannot reach the limit, at two levels a character."""
    if not isinstance(node, ast.stmt | ast.expr) or node.lineno != node.end_lineno:
        return False
    width = (node.end_col_offset or MAX_DEPTH) - node.col_offset
    # A definition's position leaves out its decorators.
    return depth + 2 * (width + 1) < MAX_DEPTH and not hasattr(node, "decorator_list")
