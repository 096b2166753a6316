"""How `native_*` were made, by tfnpu 0.1.0: `python make_native.py FOLDER`, on 1.15 and on 2.6.5.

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
state = random.randn(4, 5).astype(np.float32)
lengths = np.array([2, 6, 0, 3], np.int32)
shapes = [(8, 10), (10,), (3, 5), (5, 5), (5,), (5,)]
weights = [0.6 * random.randn(*shape).astype(np.float32) for shape in shapes]
cell = tfnpu.CudnnCompatibleGRUCell(5)


def results(x, state, lengths, engine):
    outputs, last = tfnpu.npu_dynamic_rnn(cell, x, state, None, lengths, engine=engine)
    loss = tf.reduce_sum(tf.sin(outputs)) + tf.reduce_sum(last**2)
    gradients = tf.gradients(loss, [x, state, *cell.weights])
    return {"outputs": outputs, "last": last, **{f"d{n}": d for n, d in enumerate(gradients)}}


specs = {
    "x": tf.TensorSpec([None, None, 3], name="x"),
    "state": tf.TensorSpec([None, 5], name="state"),
    "lengths": tf.TensorSpec([None], tf.int32, name="lengths"),
}
if tf.executing_eagerly():
    cell.build((None, 3))
    cell.set_weights(weights)
    module = tf.Module()
    module.kept = list(cell.weights)
    module.run = tf.function(lambda *args: results(*args, "native"), list(specs.values()))
    tf.saved_model.save(module, "native_tf26", module.run)
else:
    with tf.Session() as session:
        slots = {name: tf.placeholder(spec.dtype, spec.shape) for name, spec in specs.items()}
        native = results(*slots.values(), "native")
        for variable, value in zip(cell.weights, weights):
            variable.load(value)
        tf.saved_model.simple_save(session, "native_tf115", slots, native)
        # From the unrolled cell, so that no number here comes from the kernel.
        expected = session.run(results(tf.constant(x), tf.constant(state), lengths, "unroll"))
        np.savez("native_expected.npz", x=x, state=state, lengths=lengths, **expected)
