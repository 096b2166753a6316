"""Counts on what TensorFlow 1 does by default, and on private names that have moved since."""
from tensorflow.keras.layers import LSTMCell as KerasCell
from tensorflow.python.keras.layers.core import Dense
import tensorflow as tf
from tensorflow import nn
from tensorflow.contrib.framework import nest
from tensorflow.contrib.rnn import *  # noqa: F403
from tensorflow.layers import dense
from tensorflow.python.framework import ops
from tensorflow.python.layers import core
from tensorflow.python.ops import array_ops, control_flow_ops, rnn_cell_impl

FLAGS = tf.flags.FLAGS


class Doubling(rnn_cell_impl.RNNCell):
    state_size = output_size = 3

    def call(self, inputs, state):
        state = tf.tanh(dense(inputs, 3) + 2 * state)
        return state, state


def build():
    x = tf.get_variable("x", [2, 5, 4])
    assert x.op.type == "VariableV2" and x.shape[2].value == 4 and (x == x) is True
    branch = control_flow_ops.cond(x[0, 0, 0] > 0, lambda: x * 2, lambda: x * 3)
    assert branch.op.type == "Merge" and isinstance(branch, ops.Tensor)
    cell = MultiRNNCell([Doubling(), LSTMCell(6)])  # noqa: F405
    y, state = tf.compat.v1.nn.dynamic_rnn(cell, branch, dtype=tf.float32)
    assert isinstance(state[1], rnn_cell_impl.LSTMStateTuple)
    step, _ = KerasCell(6, name="keras")(y[:, 0], list(state[1]))  # Its gates are hard_sigmoid.
    return [
        Dense(2, name="head")(step),
        core.Dense(2, name="private")(array_ops.reshape(y, [10, 6])),
        nn.dropout(array_ops.stack([x, x]), 0.75, seed=1),  # 0.75 is the share that is kept.
        tf.compat.v2.nn.softmax(y),
        *nest.flatten(state),
    ]
