"""The largest input that is accepted. Each limit is far above what real projects hold."""

import ast

from .errors import FileError

MAX_FILE_BYTES = 256_000_000
"""Notebooks with their outputs reach tens of megabytes."""
MAX_CODE_CHARACTERS = 4_000_000
"""Of a file that has to be parsed, or of a notebook's code cells together."""
MAX_DEPTH = 500
"""Of the syntax tree, in which each `elif` and each `+` of a chain is a level."""

RECURSION_LIMIT = 12 * MAX_DEPTH
"""libcst takes several Python frames for each level."""
TOO_DEEP = f"the code is nested too deeply: the limit is {MAX_DEPTH} levels"


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise FileError(f"too large: the limit is {MAX_FILE_BYTES // 10**6} MB for a file")


def check_code_size(text: str) -> None:
    if len(text) > MAX_CODE_CHARACTERS:
        raise FileError(f"too large: the limit is {MAX_CODE_CHARACTERS:,} characters of code")


def check_depth(root: ast.AST) -> None:
    """Goes before libcst's parser, which would overflow its stack and kill the process."""
    pending = [(root, 0)]
    while pending:
        node, depth = pending.pop()
        # Python lists the terms of `a or b or c` and a comprehension's loops; libcst nests them.
        chain = node.values if isinstance(node, ast.BoolOp) else getattr(node, "generators", ())
        depth += len(chain) or 1
        if depth > MAX_DEPTH:
            raise FileError(f"cannot parse: {TOO_DEEP}")
        pending += [(child, depth) for child in ast.iter_child_nodes(node)]
