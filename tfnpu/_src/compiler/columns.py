"""Reads from an op's indices and attributes which numbers of each row it takes."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import tensorflow as tf


def index_of(operation: tf.Operation, bounds: list[list[int]]) -> list[Any]:
    """What would stand between the brackets in Python."""
    if operation.type == "Slice":
        return [slice(start, None if size < 0 else start + size) for start, size in zip(*bounds)]
    index: list[Any] = []
    for n, (start, stop, stride) in enumerate(zip(*bounds)):
        masks = ("ellipsis", "new_axis", "shrink_axis", "begin", "end")
        ellipsis, new, shrinks, no_start, no_stop = (
            operation.get_attr(f"{mask}_mask") >> n & 1 for mask in masks
        )
        part = slice(None if no_start else start, None if no_stop else stop, stride)
        part = slice(part.start, part.stop) if stride == 1 else part
        index.append(... if ellipsis else None if new else start if shrinks else part)
    return index


def within_row(index: list[Any], row_rank: int, batch: int | None) -> tuple[Any, ...] | None:
    """The same index for a single row, or None unless it takes all rows."""
    first, *others = index
    if first is ...:
        reaches_batch = sum(part is not None for part in others) > row_rank
        return None if reaches_batch else tuple(index)
    return tuple(others) if first in (slice(None), slice(0, None), slice(0, batch)) else None


def runs(numbers: Any) -> list[tuple[int, int]]:
    """The start and the length of each stretch of consecutive numbers."""
    stretches = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    return [(int(stretch[0]), len(stretch)) for stretch in stretches if len(stretch)]


def transposes_matrix(equation: str) -> bool | None:
    """For an einsum that is `rows @ matrix`, whether it transposes the matrix. Otherwise None."""
    match = re.fullmatch(r"(\w|\.\.\.)(\w),(\w\w)->\1(\w)", equation)
    if match is None:
        return None
    rows, summed, matrix, kept = match.groups()
    is_product = len({rows, summed, kept}) == 3 and set(matrix) == {summed, kept}
    return matrix[0] == kept if is_product else None
