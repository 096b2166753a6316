"""The loop inside TensorFlow's own transformations of a function."""

import numpy as np
import pytest
import tensorflow as tf

import tfnpu
from tests.markers import default_on, thorough

from .. import harness

pytestmark = [harness.needs_tf2, default_on("keras3")]


def lstm_cell():
    cell = tf.keras.layers.LSTMCell(4)
    cell.build((None, 3))
    cell.set_weights(harness.random_arrays(*[w.shape for w in cell.get_weights()], seed=1))
    return cell


@pytest.mark.parametrize("steps", [2, 6])
def test_a_tape_outside_an_xla_function_gets_the_eager_gradients(steps):
    cell, x = lstm_cell(), tf.constant(*harness.random_arrays((steps, 5, 3)))

    def run(x):
        return tfnpu.npu_dynamic_rnn(cell, x, dtype=tf.float32)[0]

    actual, expected = (
        harness.with_gradients(lambda f=f: f(x), [x], lambda: cell.trainable_weights)
        for f in (tf.function(run, jit_compile=True, autograph=False), run)
    )
    harness.assert_close(actual, expected)


@pytest.mark.parametrize(
    "engine, lengths",
    [
        ("loop", None),
        pytest.param("loop", [6, 2], marks=thorough),
        pytest.param("auto", None, marks=thorough),
        pytest.param("auto", [6, 2], marks=thorough),
    ],
)
def test_vectorized_map_gives_each_examples_gradients(engine, lengths):
    cell, examples = lstm_cell(), tf.constant(*harness.random_arrays((5, 6, 2, 3)))

    def gradients(x):
        def run():
            return tfnpu.npu_dynamic_rnn(cell, x, None, tf.float32, lengths, engine=engine)

        return tf.nest.flatten(harness.with_gradients(run, [x], lambda: cell.trainable_weights))

    actual = tf.function(lambda: tf.vectorized_map(gradients, examples), autograph=False)()
    harness.assert_close(actual, [np.stack(each) for each in zip(*map(gradients, examples))])


def test_a_loop_that_is_traced_for_export_runs_a_step_no_more_often():
    class Counting(tf.keras.layers.SimpleRNNCell):
        def call(self, inputs, states):
            calls.assign_add(1)
            return super().call(inputs, states)

    calls, cell = tf.Variable(0), Counting(4)
    x = tf.constant(*harness.random_arrays((6, 2, 3)))

    def run(x):
        return tfnpu.npu_dynamic_rnn(cell, x, None, tf.float32, [1, 4], engine="loop")

    expected = run(x)
    calls.assign(0)
    harness.assert_close(tf.function(run, autograph=False).get_concrete_function(x)(x), expected)
    assert calls.numpy() == 4
