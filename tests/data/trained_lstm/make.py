"""Trains two LSTM layers with TensorFlow 1.15, and saves them here in three ways."""

import os
from pathlib import Path

import numpy as np
import tensorflow as tf

os.chdir(Path(__file__).parent)
tf.set_random_seed(0)
rng = np.random.RandomState(0)


def model():
    x = tf.placeholder(tf.float32, [None, None, 3], "x")
    cells = [tf.nn.rnn_cell.BasicLSTMCell(5, forget_bias=0.7) for _ in range(2)]
    stack = tf.nn.rnn_cell.MultiRNNCell(cells)
    return x, tf.identity(tf.nn.dynamic_rnn(stack, x, dtype=tf.float32, time_major=True)[0], "y")


with tf.Session() as session:
    x, y = model()
    loss = tf.reduce_mean(tf.square(tf.layers.dense(y, 3) - tf.cumsum(x) / 3))
    step = tf.train.GradientDescentOptimizer(0.5).minimize(loss)
    session.run(tf.global_variables_initializer())
    for _ in range(300):
        session.run(step, {x: rng.randn(7, 16, 3)})
    inputs = rng.randn(7, 4, 3).astype(np.float32)
    np.savez("recorded.npz", x=inputs, y=session.run(y, {x: inputs}))
    tf.train.Saver().save(session, "./model.ckpt", write_state=False)
    frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
    Path("frozen.pb").write_bytes(frozen.SerializeToString())

with tf.Graph().as_default(), tf.Session() as session:
    x, y = model()
    tf.train.Saver().restore(session, "./model.ckpt")
    tf.saved_model.simple_save(session, "saved_model", {"x": x}, {"y": y})
