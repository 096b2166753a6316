import numpy as np
import tensorflow.compat.v1 as tf


class DecayCell(tf.nn.rnn_cell.RNNCell):
    state_size = output_size = 6

    def call(self, inputs, state):
        event, gap = inputs
        self.kernel = tf.get_variable("kernel", [4, 6])
        state = tf.tanh(tf.matmul(event, self.kernel) + gap * tf.layers.dense(state, 6))
        return state, state


def build():
    random = np.random.RandomState(2)
    events = tf.constant(random.randn(5, 3, 4), tf.float32)
    gaps = tf.constant(random.rand(5, 3, 1), tf.float32)
    start = tf.get_variable("start", [3, 6])
    return list(tf.nn.dynamic_rnn(DecayCell(), (events, gaps), [9, 1, 3], start, time_major=True))
