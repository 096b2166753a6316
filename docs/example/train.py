"""Learns whether a sequence of numbers has a positive sum. Written for TensorFlow 1 and a GPU."""

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

STEPS, BATCH = 12, 32

x = tf.placeholder(tf.float32, [None, STEPS, 1])
labels = tf.placeholder(tf.int32, [None])

with tf.device("/gpu:0"):
    cell = tf.nn.rnn_cell.GRUCell(8)
    steps = tf.unstack(x, axis=1)
    _, state = tf.nn.static_rnn(cell, steps, dtype=tf.float32)
    logits = tf.layers.dense(state, 2)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    train = tf.train.AdamOptimizer(0.02).minimize(loss)

random = np.random.RandomState(0)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for step in range(101):
        numbers = random.randn(BATCH, STEPS, 1)
        value, _ = session.run([loss, train], {x: numbers, labels: numbers.sum((1, 2)) > 0})
        if step % 50 == 0:
            print(f"step {step}: loss {value:.3f}")
    tf.train.Saver().save(session, "checkpoints/model.ckpt")
