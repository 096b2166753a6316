"""Train the checkpoint in this folder and record what it computes. Run on TensorFlow 1.15.

The model is CudnnGRU's twin for CPUs, with two layers in two directions. It learns, with Adam,
the sum of each row's first feature.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf

STEPS, BATCH, DEPTH, UNITS = 7, 6, 3, 5
folder = Path(__file__).parent
rng = np.random.RandomState(0)
tf.set_random_seed(0)

x = tf.placeholder(tf.float32, [STEPS, BATCH, DEPTH])
lengths = tf.placeholder(tf.int32, [BATCH])
initial = tf.placeholder(tf.float32, [4, BATCH, UNITS])  # By layer, forward then backward
with tf.variable_scope("encoder"):
    fw, bw = ([tf.contrib.cudnn_rnn.CudnnCompatibleGRUCell(UNITS) for _ in "12"] for _ in "fb")
    y, last_fw, last_bw = tf.contrib.rnn.stack_bidirectional_dynamic_rnn(
        fw, bw, x, [initial[0], initial[2]], [initial[1], initial[3]],
        sequence_length=lengths, time_major=True,
    )
last = tf.stack([last_fw[0], last_bw[0], last_fw[1], last_bw[1]])
guess = tf.layers.dense(tf.concat([last[2], last[3]], 1), 1)[:, 0]
target = tf.reduce_sum(x[..., 0] * tf.transpose(tf.sequence_mask(lengths, STEPS, tf.float32)), 0)
loss = tf.reduce_mean((guess - target) ** 2)
train = tf.train.AdamOptimizer(0.02).minimize(loss)


def batch():
    return {
        x: rng.randn(STEPS, BATCH, DEPTH).astype(np.float32),
        lengths: rng.permutation([0, 1, 3, 4, 6, 7]).astype(np.int32),
        initial: rng.uniform(-0.5, 0.5, [4, BATCH, UNITS]).astype(np.float32),
    }


with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    losses = [session.run([loss, train], batch())[0] for _ in range(300)]
    print(f"Loss: {np.mean(losses[:10]):.3f} at first, {np.mean(losses[-10:]):.3f} at last")
    saver = tf.train.Saver()
    saver.save(session, str(folder / "model.ckpt"), write_meta_graph=False, write_state=False)
    feed = batch()
    outputs = session.run({"Y": y, "Y_h": last}, feed)
    inputs = {"X": feed[x], "sequence_lens": feed[lengths], "initial_h": feed[initial]}
    np.savez(folder / "recorded.npz", **inputs, **outputs)
