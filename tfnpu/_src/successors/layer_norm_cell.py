"""The successor of `tf.contrib.rnn.LayerNormBasicLSTMCell`."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow as tf

from .. import compat
from .requirements import require_sessions

v1 = tf.compat.v1

# The variable scopes of the four gates, in the order of the kernel's columns.
_GATES = ("input", "transform", "forget", "output")


class LayerNormBasicLSTMCell(compat.TF1Cell):
    """An LSTM that normalizes each gate and its memory, with dropout on the candidate only.

    Args:
        num_units: The width of the output and of both parts of the state.
        forget_bias: Added to the forget gate, after its normalization.
        input_size: Has no effect, as in the original.
        activation: For the candidate and the output.
        layer_norm: If false, the cell has a `bias` in place of each `gamma` and `beta`.
        norm_gain: The value that each `gamma` starts from.
        norm_shift: The value that each `beta` starts from.
        dropout_keep_prob: A number or a scalar tensor.
        dropout_prob_seed: The seed of the dropout.
        reuse: Whether to take the variables that already exist in the variable scope.
    """

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        input_size: Any = None,
        activation: Callable[..., Any] = tf.tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: Any = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units, self._forget_bias, self._activation = num_units, forget_bias, activation
        self._layer_norm, self._norm_gain, self._norm_shift = layer_norm, norm_gain, norm_shift
        self._keep_prob, self._seed = dropout_keep_prob, dropout_prob_seed

    @property
    def state_size(self) -> Any:
        return v1.nn.rnn_cell.LSTMStateTuple(self._num_units, self._num_units)

    @property
    def output_size(self) -> int:
        return self._num_units

    @compat.skip_autograph
    def call(self, inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        memory, output = state
        gates = tf.split(self._linear(tf.concat([inputs, output], 1)), 4, 1)
        if self._layer_norm:
            gates = [self._norm(gate, name, dtype=gate.dtype) for gate, name in zip(gates, _GATES)]
        write, candidate, keep, read = gates
        candidate = self._activation(candidate)
        if tf.is_tensor(self._keep_prob) or self._keep_prob < 1:
            candidate = v1.nn.dropout(candidate, rate=1.0 - self._keep_prob, seed=self._seed)
        memory = memory * tf.sigmoid(keep + self._forget_bias) + tf.sigmoid(write) * candidate
        if self._layer_norm:
            memory = self._norm(memory, "state", dtype=memory.dtype)
        output = self._activation(memory) * tf.sigmoid(read)
        return output, v1.nn.rnn_cell.LSTMStateTuple(memory, output)

    # Subclasses call and override these two, so their names and arguments are the original's.
    def _linear(self, args: tf.Tensor) -> tf.Tensor:
        require_sessions(self)
        width = 4 * self._num_units
        gates = tf.matmul(args, v1.get_variable("kernel", [args.shape[-1], width], args.dtype))
        if self._layer_norm:
            return gates
        return tf.nn.bias_add(gates, v1.get_variable("bias", [width], args.dtype))

    def _norm(self, inp: tf.Tensor, scope: str, dtype: tf.DType = tf.float32) -> tf.Tensor:
        with v1.variable_scope(scope):
            gain, shift = (
                v1.get_variable(name, inp.shape[-1:], dtype, v1.constant_initializer(start))
                for name, start in [("gamma", self._norm_gain), ("beta", self._norm_shift)]
            )
            mean, variance = v1.nn.moments(inp, list(range(1, inp.shape.rank)), keepdims=True)
            epsilon = 1e-3 if inp.dtype == tf.float16 else 1e-12
            return tf.nn.batch_normalization(inp, mean, variance, shift, gain, epsilon)
