"""One cell's weights as Keras stores them."""

from __future__ import annotations

import enum
from typing import Any, Callable, NamedTuple, Sequence

import numpy as np

from ...cell_layout import from_cell
from ...model import KINDS_BY_GATES, Direction, LSTMDirection

# The names of a cell's arrays, in their order. Only the first two are always there.
ARRAYS = (
    "kernel",
    "recurrent_kernel",
    "bias",
    "input_gate_peephole_weights",
    "forget_gate_peephole_weights",
    "output_gate_peephole_weights",
    "projection_kernel",
)


class Layout(enum.Enum):
    """The ways in which Keras files store a cell. The arrays' shapes tell them apart."""

    TWO_BIASES = enum.auto()  # A GRU with reset_after
    ONE_BIAS = enum.auto()
    NO_BIAS = enum.auto()
    CUDNN = enum.auto()
    TFNPU = enum.auto()


class Group(NamedTuple):
    """The arrays of one object, which may be a cell. They are loaded only if it is one."""

    path: tuple[str, ...]
    shapes: Sequence[tuple[int, ...]]
    load: Callable[[], list[np.ndarray]]
    keras_1: bool = False


class Cell(NamedTuple):
    path: tuple[str, ...]
    kind: str
    layout: Layout
    weights: Any  # A Direction or an LSTMDirection
    keras_1: bool


def layout_of(shapes: Sequence[tuple[int, ...]]) -> tuple[str, Layout] | None:
    """The kind and layout of the cell whose weights have these shapes, if there is one."""
    shapes = [tuple(shape) for shape in shapes]
    if len(shapes) == 6 and len(shapes[1]) == 1 and len(shapes[2]) == 2:
        depth, units = shapes[2]
        gates = [(depth + units, 2 * units), (2 * units,)]
        expected = [*gates, (depth, units), (units, units), (units,), (units,)]
        return ("gru", Layout.TFNPU) if shapes == expected else None
    if [len(shape) for shape in shapes[:2]] != [2, 2] or not all(shapes[1]):
        return None
    (_, columns), (width, _), *rest = shapes
    units = columns // 4 if rest[-1:] == [(columns // 4, width)] else width
    if units != width or (columns == 4 * units and rest[-1:] == [(units, width)]):
        rest.pop()  # The projection
    kind = KINDS_BY_GATES.get(columns / (units or 1))
    if kind is None or shapes[1][1] != columns:
        return None
    if kind.kind == "lstm" and rest[-3:] == [(units,)] * 3:
        del rest[-3:]  # The peepholes
    by_biases: dict[tuple[Any, ...], Layout] = {(): Layout.NO_BIAS, ((columns,),): Layout.ONE_BIAS}
    if kind.kind != "rnn":
        by_biases[((2 * columns,),)] = Layout.CUDNN
    if kind.kind == "gru":
        by_biases[((2, columns),)] = Layout.TWO_BIASES
    return (kind.kind, by_biases[tuple(rest)]) if tuple(rest) in by_biases else None


def load(group: Group, kind: str, layout: Layout) -> Cell:
    return Cell(group.path, kind, layout, _direction(kind, layout, group.load()), group.keras_1)


def _direction(kind: str, layout: Layout, arrays: Sequence[np.ndarray]) -> Any:
    if layout is Layout.TFNPU:
        return from_cell(arrays)
    kernel, recurrent_kernel, *rest = arrays
    columns = kernel.shape[1]
    if layout is Layout.CUDNN:
        # Each gate's block holds cuDNN's [units, depth] matrix, reshaped and not transposed.
        gates = columns // len(recurrent_kernel)
        kernel, recurrent_kernel = (
            np.hstack([block.reshape(block.shape[::-1]).T for block in np.hsplit(matrix, gates)])
            for matrix in (kernel, recurrent_kernel)
        )
    biases = [] if layout is Layout.NO_BIAS else list(rest.pop(0).reshape(-1, columns))
    biases += [np.zeros(columns, kernel.dtype) for _ in range(2 - len(biases))]
    plain = Direction(kernel, recurrent_kernel, *biases)
    if kind != "lstm":
        return plain
    projection = rest.pop() if rest and rest[-1].ndim == 2 else None
    return LSTMDirection(*plain, np.stack(rest) if rest else None, projection)
