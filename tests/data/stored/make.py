"""How the files here were made, by tfnpu 0.1.0: `python -m tests.data.stored.make STACK FOLDER`.

Never make them again: they stand for what users have saved. A new release may add files.
"""

import os
import sys

import numpy as np
import tensorflow as tf

import tfnpu
from tests.tfnpu.weights.reference import random_gru, run
from tfnpu._src.weights.cell_layout import to_cell

stack = sys.argv[1]
os.chdir(sys.argv[2])
lower = random_gru(depth=3, units=2, seed=1)
upper = random_gru(depth=2, units=2, layers=2, directions=2, seed=2)

cell = tfnpu.CudnnCompatibleGRUCell(2)
layer = tfnpu.GRU(2, num_layers=2, bidirectional=True, return_sequences=True, name="upper")
model = tf.keras.Sequential(
    [tf.keras.Input((None, 3)), tf.keras.layers.RNN(cell, return_sequences=True, name="lower"), layer]
)
for each, direction in zip([cell, *layer.cells], sum(lower.layers + upper.layers, ())):
    each.set_weights(to_cell(direction))
model.save(stack + (".keras" if "keras" in stack else ".h5"))

if stack == "keras3":
    # From the NumPy reference, so that no number here comes from the code under test.
    x = np.random.RandomState(0).uniform(-2, 2, (5, 2, 3)).astype(np.float32)
    between = run(lower, x)[0]
    np.savez("expected.npz", x=x, lower=between, upper=run(upper, between)[0])
    tfnpu.weights.write(upper, "openvino.npz", format="openvino")
    tfnpu.weights.write(upper, "ascend.npz", format="ascend", gate_order="rzh")
if stack == "tf26":
    model.save_weights("objects.ckpt")
    os.remove("checkpoint")
if stack == "tf115":
    with tf.Graph().as_default(), tf.Session():
        cell = tfnpu.CudnnCompatibleGRUCell(2)
        tfnpu.npu_dynamic_rnn(cell, tf.zeros([5, 2, 3]), dtype=tf.float32)
        for variable, value in zip(cell.weights, to_cell(lower.layers[0][0])):
            variable.load(value)
        saver = tf.train.Saver()
        saver.save(tf.get_default_session(), "./saver.ckpt", write_meta_graph=False, write_state=False)
