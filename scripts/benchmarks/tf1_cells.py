"""The cells of the cells section, as TensorFlow 1 scripts make them. Keras 3 cannot import it."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow.compat.v1 as tf

rnn_cell = tf.nn.rnn_cell


class LayerNormLSTMCell(rnn_cell.RNNCell):  # type: ignore[name-defined]
    """The equations of `tf.contrib.rnn.LayerNormBasicLSTMCell`, which TensorFlow 2 lacks."""

    def __init__(self, units: int) -> None:
        super().__init__()
        self._units = units

    @property
    def state_size(self) -> Any:
        return rnn_cell.LSTMStateTuple(self._units, self._units)

    @property
    def output_size(self) -> int:
        return self._units

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        c, h = state
        kernel = tf.get_variable("kernel", [int(inputs.shape[1]) + self._units, 4 * self._units])
        gates = tf.split(tf.matmul(tf.concat([inputs, h], 1), kernel), 4, axis=1)
        names = ("input", "transform", "forget", "output")
        i, j, f, o = (self._normalize(gate, name) for gate, name in zip(gates, names))
        c = self._normalize(c * tf.sigmoid(f + 1.0) + tf.sigmoid(i) * tf.tanh(j), "state")
        h = tf.tanh(c) * tf.sigmoid(o)
        return h, rnn_cell.LSTMStateTuple(c, h)

    def _normalize(self, values: Any, name: str) -> Any:
        with tf.variable_scope(name):
            gamma = tf.get_variable("gamma", [self._units], initializer=tf.ones_initializer())
            beta = tf.get_variable("beta", [self._units], initializer=tf.zeros_initializer())
        mean, variance = tf.nn.moments(values, [1], keepdims=True)
        return tf.nn.batch_normalization(values, mean, variance, beta, gamma, 1e-12)


class MinimalGatedCell(rnn_cell.RNNCell):  # type: ignore[name-defined]
    """A minimal gated unit, whose one gate has a trained slope. No library has this cell."""

    def __init__(self, units: int) -> None:
        super().__init__()
        self._units = units

    @property
    def state_size(self) -> int:
        return self._units

    @property
    def output_size(self) -> int:
        return self._units

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        slope = tf.get_variable("slope", [], initializer=tf.ones_initializer())
        forget = tf.sigmoid(slope * self._linear(inputs, state, "forget"))
        candidate = tf.tanh(self._linear(inputs, forget * state, "candidate"))
        state = (1 - forget) * state + forget * candidate
        return state, state

    def _linear(self, inputs: Any, state: Any, name: str) -> Any:
        with tf.variable_scope(name):
            kernel = tf.get_variable("kernel", [int(inputs.shape[1]) + self._units, self._units])
            bias = tf.get_variable("bias", [self._units], initializer=tf.zeros_initializer())
        return tf.matmul(tf.concat([inputs, state], 1), kernel) + bias


def _two_with_dropout(units: int, keep: Any) -> Any:
    cells = [rnn_cell.BasicLSTMCell(units) for _ in range(2)]
    return rnn_cell.MultiRNNCell([rnn_cell.DropoutWrapper(c, output_keep_prob=keep) for c in cells])


def _layer_norm(units: int, keep: Any) -> Any:
    if not tf.__version__.startswith("1."):
        return LayerNormLSTMCell(units)
    from tensorflow.contrib.rnn import LayerNormBasicLSTMCell

    return LayerNormBasicLSTMCell(units)


# Each takes the units and the keep probability.
BUILDERS: dict[str, Callable[[int, Any], Any]] = {
    "lstm": lambda units, _: rnn_cell.BasicLSTMCell(units),
    "gru": lambda units, _: rnn_cell.GRUCell(units),
    "dropout": _two_with_dropout,
    "layer-norm": _layer_norm,
    "own": lambda units, _: MinimalGatedCell(units),
}
