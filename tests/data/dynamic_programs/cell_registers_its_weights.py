import numpy as np
import tensorflow.compat.v1 as tf


class PictureCell(tf.nn.rnn_cell.RNNCell):
    """A second call would double the penalty, and halve the later steps."""

    state_size = output_size = tf.TensorShape([2, 6])
    calls = 0

    def call(self, inputs, state):
        self.calls += 1
        gain = tf.get_variable("gain", [6])
        tf.add_to_collection("decayed", gain)
        state = tf.tanh(gain * state + inputs) / self.calls
        return state, state


def build():
    film = tf.constant(np.random.RandomState(3).randn(3, 5, 2, 6), tf.float32)
    outputs, _ = tf.nn.dynamic_rnn(PictureCell(), film, dtype=tf.float32)
    return [outputs, tf.add_n([tf.nn.l2_loss(each) for each in tf.get_collection("decayed")])]
