"""cuDNN's flat buffer of parameters, and the cells' weights that it holds.

The buffer has all matrices and then all biases, each by layer and forward before backward. A cell
has a matrix `[units, depth]` and a bias for each gate on the input's side, then on the state's.
"""

from __future__ import annotations

import dataclasses
from typing import Any, ClassVar, Sequence

import tensorflow as tf

from ..cells.gru_cell import CellWeights
from ..weights.formats.tensorflow.names import CUDNN_GRU
from .block_cells import LSTMWeights


@dataclasses.dataclass(frozen=True)
class Layout:
    gates: ClassVar[int]
    cell_scope: ClassVar[str]
    # The name in a checkpoint of each of a cell's weights, in the order of their fields.
    weight_names: ClassVar[tuple[str, ...]]

    layers: int
    directions: int
    depth: int
    units: int

    @property
    def cell_depths(self) -> list[int]:
        later = [self.directions * self.units] * (self.layers - 1)
        return [depth for depth in [self.depth, *later] for _ in range(self.directions)]

    @property
    def matrix_shapes(self) -> list[tuple[int, int]]:
        sides = [width for depth in self.cell_depths for width in (depth, self.units)]
        return [(self.units, width) for width in sides for _ in range(self.gates)]

    @property
    def bias_shapes(self) -> list[list[int]]:
        return [[self.units] for _ in self.matrix_shapes]

    @property
    def size(self) -> int:
        return sum(units * (width + 1) for units, width in self.matrix_shapes)

    def checkpoint_names(self) -> list[str]:
        """The names that the compatible cells' variables have, in the order of `unpack`."""
        if self.directions == 1:
            places = ["rnn/multi_rnn_cell/cell_{}"]
        else:
            places = [
                f"stack_bidirectional_rnn/cell_{{}}/bidirectional_rnn/{d}" for d in ("fw", "bw")
            ]
        cells = [place.format(layer) for layer in range(self.layers) for place in places]
        return [f"{cell}/{self.cell_scope}/{name}" for cell in cells for name in self.weight_names]

    def unpack(self, buffer: tf.Tensor) -> list[Any]:
        """Each cell's weights. Two biases that are only ever added become their sum."""
        columns, cells = self.gates * self.units, len(self.cell_depths)
        sizes = [columns * width for depth in self.cell_depths for width in (depth, self.units)]
        parts = tf.split(buffer, sizes + [columns] * (2 * cells))
        kernels = [tf.transpose(tf.reshape(part, [columns, -1])) for part in parts[: 2 * cells]]
        biases = parts[2 * cells :]
        sides = zip(kernels[::2], kernels[1::2], biases[::2], biases[1::2])
        return [self._to_cell(*side) for side in sides]

    def pack(self, weights: Sequence[tf.Tensor]) -> tf.Tensor:
        """The buffer for the flattened result of `unpack`. Two biases each get half a sum."""
        count, kernels, biases = len(self.weight_names), [], []
        for index in range(len(self.cell_depths)):
            parts = self._from_cell(*weights[index * count : (index + 1) * count])
            kernels += [tf.transpose(kernel) for kernel in parts[:2]]
            biases += parts[2:]
        return join(kernels + biases)

    def _to_cell(self, kernel: Any, state_kernel: Any, bias: Any, state_bias: Any) -> Any:
        raise NotImplementedError

    def _from_cell(self, *weights: tf.Tensor) -> list[tf.Tensor]:
        raise NotImplementedError


class GRULayout(Layout):
    gates = 3  # Reset, update, candidate
    cell_scope = "cudnn_compatible_gru_cell"
    weight_names = CUDNN_GRU

    def _to_cell(self, kernel: Any, state_kernel: Any, bias: Any, state_bias: Any) -> CellWeights:
        gates, candidate = zip(
            *(
                tf.split(part, [2 * self.units, self.units], -1)
                for part in (kernel, state_kernel, bias, state_bias)
            )
        )
        return CellWeights(tf.concat(gates[:2], 0), gates[2] + gates[3], *candidate)

    def _from_cell(self, *weights: tf.Tensor) -> list[tf.Tensor]:
        kernel, bias, *candidate = weights
        gates = [kernel[: -self.units], kernel[-self.units :], bias / 2, bias / 2]
        return [tf.concat(pair, -1) for pair in zip(gates, candidate)]


class LSTMLayout(Layout):
    gates = 4  # Input, forget, candidate, output
    cell_scope = "cudnn_compatible_lstm_cell"
    weight_names = ("kernel", "bias")

    def _to_cell(self, kernel: Any, state_kernel: Any, bias: Any, state_bias: Any) -> LSTMWeights:
        joined = tf.concat([kernel, state_kernel], 0)
        return LSTMWeights(_swap_middle_gates(joined), _swap_middle_gates(bias + state_bias))

    def _from_cell(self, *weights: tf.Tensor) -> list[tf.Tensor]:
        kernel, bias = map(_swap_middle_gates, weights)
        return [kernel[: -self.units], kernel[-self.units :], bias / 2, bias / 2]


def join(parts: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(part, [-1]) for part in parts], 0)


def _swap_middle_gates(values: tf.Tensor) -> tf.Tensor:
    """TensorFlow's cells have the candidate before the forget gate."""
    first, second, third, last = tf.split(values, 4, -1)
    return tf.concat([first, third, second, last], -1)
