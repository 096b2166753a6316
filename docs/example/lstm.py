"""Learns the running sum of a sequence. Written for TensorFlow 1 and its tf.contrib."""

import numpy as np
import tensorflow as tf
from tensorflow.contrib import rnn

x = tf.placeholder(tf.float32, [None, 10, 1])
cell = rnn.OutputProjectionWrapper(rnn.BasicLSTMCell(16), 1)
sums, _ = tf.nn.dynamic_rnn(cell, x, dtype=tf.float32)
loss = tf.losses.mean_squared_error(tf.cumsum(x, axis=1), sums)
train = tf.train.AdamOptimizer(0.02).minimize(loss)

random = np.random.RandomState(0)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for step in range(101):
        value, _ = session.run([loss, train], {x: random.randn(32, 10, 1)})
        if step % 50 == 0:
            print(f"step {step}: loss {value:.3f}")
