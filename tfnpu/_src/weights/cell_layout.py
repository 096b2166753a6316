"""Converts between a `Direction` and the six weights of CudnnCompatibleGRUCell."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from .gates import ORDERS, reorder
from .model import Direction, GRUWeights, WeightsError

_CELL_ORDER = ORDERS["tensorflow"]["gru"]


def from_cell(arrays: Sequence[np.ndarray]) -> Direction:
    """`arrays` are in the order of the cell's `get_weights()`."""
    shapes = [np.shape(array) for array in arrays]
    depth, units = shapes[2] if len(shapes) == 6 and len(shapes[2]) == 2 else (0, 0)
    expected = [(depth + units, 2 * units), (2 * units,), (depth, units), (units, units)]
    if shapes != [*expected, (units,), (units,)]:
        raise WeightsError(f"Arrays of the shapes {shapes} do not make a CudnnCompatibleGRUCell.")
    gate_kernel, gate_bias, input_kernel, state_kernel, input_bias, state_bias = arrays
    stored = Direction(
        np.concatenate([gate_kernel[:depth], input_kernel], 1),
        np.concatenate([gate_kernel[depth:], state_kernel], 1),
        np.concatenate([gate_bias, input_bias]),
        np.concatenate([np.zeros_like(gate_bias), state_bias]),
    )
    return reorder(stored, _CELL_ORDER, GRUWeights._GATES)


def to_cell(direction: Direction) -> list[np.ndarray]:
    """The cell has one bias for each gate, so those are summed. The candidate keeps both."""
    gates = 2 * direction.units
    stored = reorder(direction, GRUWeights._GATES, _CELL_ORDER)
    input_kernel, state_kernel, input_bias, state_bias = stored
    return [
        np.concatenate([input_kernel[:, :gates], state_kernel[:, :gates]]),
        input_bias[:gates] + state_bias[:gates],
        input_kernel[:, gates:],
        state_kernel[:, gates:],
        input_bias[gates:],
        state_bias[gates:],
    ]
