"""How `program_*` were made, on TensorFlow 1.15: `python make_program.py FOLDER`.

Never make them again: they stand for what users have saved.
"""

import os
import sys

import numpy as np
import tensorflow as tf

import tfnpu

os.chdir(sys.argv[1])
random = np.random.RandomState(0)
x = random.randn(6, 4, 3).astype(np.float32)
state = random.randn(4, 9).astype(np.float32)
lengths = np.array([2, 6, 0, 3], np.int32)
cell = tf.nn.rnn_cell.LSTMCell(5, use_peepholes=True, cell_clip=1.0, num_proj=4)


def results(x, state, lengths, engine):
    start = tf.nn.rnn_cell.LSTMStateTuple(*tf.split(state, [5, 4], 1))
    outputs, last = tfnpu.npu_dynamic_rnn(cell, x, start, None, lengths, engine=engine)
    last = tf.concat(last, 1)
    loss = tf.reduce_sum(tf.sin(outputs)) + tf.reduce_sum(last**2)
    gradients = tf.gradients(loss, [x, state, *cell.weights])
    return {"outputs": outputs, "last": last, **{f"d{n}": d for n, d in enumerate(gradients)}}


with tf.Session() as session:
    slots = {
        "x": tf.placeholder(tf.float32, [None, None, 3]),
        "state": tf.placeholder(tf.float32, [None, 9]),
        "lengths": tf.placeholder(tf.int32, [None]),
    }
    native = results(*slots.values(), "native")
    for variable in cell.weights:
        variable.load(0.6 * random.randn(*variable.shape.as_list()))
    tf.saved_model.simple_save(session, "program_tf115", slots, native)
    # From the unrolled cell, so that no number here comes from the kernel.
    expected = session.run(results(tf.constant(x), tf.constant(state), lengths, "unroll"))
    np.savez("program_expected.npz", x=x, state=state, lengths=lengths, **expected)
