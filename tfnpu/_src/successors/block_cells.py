"""The block cells of `tf.contrib`, in plain ops, since TensorFlow 2 cannot differentiate theirs."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import tensorflow as tf

from .. import compat
from ..cells.equations import affine
from ..cells.gru_cell import input_depth

v1 = tf.compat.v1


class LSTMWeights(NamedTuple):
    kernel: Any  # [depth + units, 4 units]: columns for input, candidate, forget and output
    bias: Any  # [4 units]

    def step(
        self,
        inputs: tf.Tensor,
        state: Sequence[tf.Tensor],
        forget_bias: float = 0.0,
        peepholes: Sequence[Any] = (),
        clip: float = 0.0,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The new `(c, h)`."""
        memory, output = state
        gates = affine(tf.concat([inputs, output], 1), self.kernel, self.bias)
        write, candidate, keep, read = tf.split(gates, 4, 1)
        if forget_bias:
            keep += forget_bias
        if peepholes:
            write, keep = write + memory * peepholes[0], keep + memory * peepholes[1]
        memory = tf.sigmoid(write) * tf.tanh(candidate) + tf.sigmoid(keep) * memory
        if clip > 0:  # The original's gradient passes through the clip as if it were not there.
            clipped = tf.clip_by_value(memory, -clip, clip)
            memory = tf.stop_gradient(clipped) + (memory - tf.stop_gradient(memory))
        if peepholes:
            read += memory * peepholes[2]
        return memory, tf.sigmoid(read) * tf.tanh(memory)


class _BlockCell(compat.CellBase):
    def __init__(self, reuse: Any, **layer_kwargs: Any) -> None:
        compat.require_keras_2(type(self).__name__)
        super().__init__(reuse, **layer_kwargs)


class LSTMBlockCell(_BlockCell):
    """An LSTM whose variables have the names of `LSTMCell`'s.

    Args:
        num_units: The width of the output and of both parts of the state.
        forget_bias: Added to the forget gate. None means 1. Pass 0 for weights that cuDNN trained.
        cell_clip: If positive, bounds the memory. The gradient ignores the bound.
        use_peephole: Whether the gates also read the memory.
        dtype: That of the variables. The default is the first input's.
        reuse: Whether to take the variables that already exist in the variable scope.
        name: The variable scope.
    """

    def __init__(
        self,
        num_units: int,
        forget_bias: float | None = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: Any = None,
        reuse: Any = None,
        name: str = "lstm_cell",
    ) -> None:
        super().__init__(reuse, dtype=dtype, name=name)
        self._num_units = num_units
        self._forget_bias = 1.0 if forget_bias is None else forget_bias
        self._cell_clip = -1 if cell_clip is None else cell_clip
        self._use_peephole = use_peephole
        # Subclasses rename the variables by updating this.
        self._names = {"W": "kernel", "b": "bias", "scope": "lstm_cell"}
        self._names.update({f"wc{gate}": f"w_{gate}_diag" for gate in "ifo"})

    @property
    def state_size(self) -> Any:
        return v1.nn.rnn_cell.LSTMStateTuple(self._num_units, self._num_units)

    @property
    def output_size(self) -> int:
        return self._num_units

    def build(self, inputs_shape: Any) -> None:
        units, names, add = self._num_units, self._names, self._add_scoped_weight
        self._kernel = add(names["W"], [input_depth(inputs_shape) + units, 4 * units], None)
        self._bias = add(names["b"], [4 * units], "zeros")
        if self._use_peephole:
            self._w_i_diag, self._w_f_diag, self._w_o_diag = (
                add(names[f"wc{gate}"], [units], None) for gate in "ifo"
            )
        self.built = True

    @compat.skip_autograph
    def call(self, inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        if not tf.nest.is_nested(state) or len(state) != 2:
            raise ValueError(f"`state` must be a pair (c, h), as from zero_state(), not {state!r}.")
        peepholes = (self._w_i_diag, self._w_f_diag, self._w_o_diag) if self._use_peephole else ()
        memory, output = LSTMWeights(self._kernel, self._bias).step(
            inputs, state, self._forget_bias, peepholes, self._cell_clip
        )
        return output, v1.nn.rnn_cell.LSTMStateTuple(memory, output)


class CudnnCompatibleLSTMCell(LSTMBlockCell):
    """The LSTM that cuDNN computes. It restores one layer of a `CudnnLSTM`'s checkpoint."""

    def __init__(self, num_units: int, reuse: Any = None) -> None:
        super().__init__(num_units, forget_bias=0, reuse=reuse, name="cudnn_compatible_lstm_cell")
        self._names["scope"] = "cudnn_compatible_lstm_cell"


class GRUBlockCell(_BlockCell):
    """`GRUCell`'s equations, with the variables `w_ru`, `b_ru`, `w_c` and `b_c`.

    `cell_size` is an older name of `num_units`.
    """

    _VARIABLES = ("w_ru", "b_ru", "w_c", "b_c")

    def __init__(
        self,
        num_units: int | None = None,
        cell_size: int | None = None,
        reuse: Any = None,
        name: str = "gru_cell",
    ) -> None:
        super().__init__(reuse, name=name)
        sizes = [size for size in (num_units, cell_size) if size is not None]
        if len(sizes) != 1:
            raise ValueError("Pass the width once: as `num_units`, or as its old name `cell_size`.")
        self._cell_size = sizes[0]

    @property
    def state_size(self) -> int:
        return self._cell_size

    @property
    def output_size(self) -> int:
        return self._cell_size

    def build(self, input_shape: Any) -> None:
        units, names, add = self._cell_size, self._VARIABLES, self._add_scoped_weight
        rows = input_depth(input_shape) + units
        self._gate_kernel = add(names[0], [rows, 2 * units], None)
        self._gate_bias = add(names[1], [2 * units], "ones")
        self._candidate_kernel = add(names[2], [rows, units], None)
        self._candidate_bias = add(names[3], [units], "zeros")
        self.built = True

    @compat.skip_autograph
    def call(self, inputs: tf.Tensor, h_prev: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        gates = affine(tf.concat([inputs, h_prev], 1), self._gate_kernel, self._gate_bias)
        reset, update = tf.split(tf.sigmoid(gates), 2, 1)
        joined = tf.concat([inputs, reset * h_prev], 1)
        candidate = tf.tanh(affine(joined, self._candidate_kernel, self._candidate_bias))
        new = update * (h_prev - candidate) + candidate
        return new, new


class GRUBlockCellV2(GRUBlockCell):
    """`GRUBlockCell` with the names of `GRUCell`'s variables."""

    _VARIABLES = ("gates/kernel", "gates/bias", "candidate/kernel", "candidate/bias")
