"""One GRU cell's weights as Keras stores them."""

from __future__ import annotations

import enum
from typing import NamedTuple, Sequence

import numpy as np

from ...cell_layout import from_cell
from ...model import Direction


class Layout(enum.Enum):
    """The ways in which Keras files store a cell. The arrays' shapes tell them apart."""

    RESET_AFTER = enum.auto()
    RESET_BEFORE = enum.auto()
    NO_BIAS = enum.auto()
    CUDNN = enum.auto()
    TFNPU = enum.auto()


class Cell(NamedTuple):
    path: tuple[str, ...]
    layout: Layout
    weights: Direction


def layout_of(shapes: Sequence[tuple[int, ...]]) -> Layout | None:
    """The layout whose weights have these shapes, or None if they are not a GRU cell's."""
    if len(shapes) == 6 and len(shapes[2]) == 2:
        depth, units = shapes[2]
        gates = [(depth + units, 2 * units), (2 * units,)]
        expected = [*gates, (depth, units), (units, units), (units,), (units,)]
        return Layout.TFNPU if list(shapes) == expected else None
    if not has_gates(shapes, 3):
        return None
    width = shapes[0][1]
    by_biases: dict[tuple[tuple[int, ...], ...], Layout] = {
        (): Layout.NO_BIAS,
        ((2, width),): Layout.RESET_AFTER,
        ((width,),): Layout.RESET_BEFORE,
        ((2 * width,),): Layout.CUDNN,
    }
    return by_biases.get(tuple(shapes[2:]))


def has_gates(shapes: Sequence[tuple[int, ...]], gates: int) -> bool:
    """Whether the first two shapes are the kernels of a cell with this number of gates."""
    if [len(shape) for shape in shapes[:2]] != [2, 2]:
        return False
    return shapes[0][1] == shapes[1][1] == gates * shapes[1][0] > 0


def to_direction(layout: Layout, arrays: Sequence[np.ndarray]) -> Direction:
    if layout is Layout.TFNPU:
        return from_cell(arrays)
    kernel, recurrent_kernel, *bias = arrays
    if layout is Layout.CUDNN:
        # Each gate's block holds cuDNN's [units, depth] matrix, reshaped and not transposed.
        kernel, recurrent_kernel = (
            np.hstack([block.reshape(block.shape[::-1]).T for block in np.hsplit(matrix, 3)])
            for matrix in (kernel, recurrent_kernel)
        )
    width = kernel.shape[1]
    biases = [row for array in bias for row in array.reshape(-1, width)]
    biases += [np.zeros(width, kernel.dtype) for _ in range(2 - len(biases))]
    return Direction(kernel, recurrent_kernel, *biases)
