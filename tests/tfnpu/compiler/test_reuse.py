"""Eager calls reuse a compiled step, but never one that the cell has outgrown."""

import gc
import weakref

import pytest
import tensorflow as tf

from tfnpu import CudnnCompatibleGRUCell, npu_dynamic_rnn
from tfnpu._src import compat, compiler

from .. import harness

pytestmark = harness.needs_tf2
layers = compat.keras.layers


@pytest.fixture
def traces(monkeypatch):
    made, trace = [], compiler.trace
    monkeypatch.setattr(compiler, "trace", lambda *args: made.append(1) or trace(*args))
    return made


def run(cell, engine="native", batch=4, **options):
    x = tf.constant(harness.random_arrays((6, batch, 3))[0])
    return harness.with_gradients(
        lambda: npu_dynamic_rnn(cell, x, dtype=tf.float32, engine=engine, **options),
        [x],
        lambda: cell.trainable_weights,
    )


def settled(cell):
    """The call that builds a cell runs other ops than the later ones."""
    run(cell), run(cell)
    return cell


# Keras 2's cells pass variables straight to ops, and TensorFlow does not report those reads.
REUSED = [CudnnCompatibleGRUCell, *([layers.LSTMCell, layers.GRUCell] if compat.KERAS_3 else [])]


@pytest.mark.parametrize("cell_class", REUSED)
def test_a_framework_cell_is_traced_once_and_reads_its_new_weights(cell_class, traces):
    cell = settled(cell_class(5))
    traces.clear()
    cell.set_weights(harness.random_arrays(*(w.shape for w in cell.get_weights())))
    harness.assert_close(run(cell), run(cell, "loop"))
    assert not traces
    harness.assert_close(run(cell, batch=2), run(cell, "loop", batch=2))


@pytest.mark.parametrize(
    "activation", [tf.nn.relu, lambda x: tf.tanh(x) * 0.5], ids=["framework", "own"]
)
def test_a_changed_attribute_counts(activation):
    cell = settled(layers.LSTMCell(5))
    cell.activation = activation
    harness.assert_close(run(cell), run(cell, "loop"))


def test_dropout_that_is_switched_on_counts_and_draws_anew():
    cell = settled(layers.SimpleRNNCell(5, dropout=0.5))
    outputs = [run(cell, training=training)[0][0] for training in (False, True, True, True)]
    assert len({output.numpy().tobytes() for output in outputs}) == 4


def test_a_users_cell_is_traced_every_time():
    class LaterScaled(layers.SimpleRNNCell):
        scale, is_first = 1.0, True

        def call(self, inputs, states, training=False):
            scale, self.is_first = 1.0 if self.is_first else self.scale, False
            return super().call(inputs * scale, states)

    cell, results = LaterScaled(5), {}
    for scale, engine in [(1.0, "native"), (1.0, "native"), (2.0, "native"), (2.0, "loop")]:
        cell.scale, cell.is_first = scale, True
        results[engine] = run(cell, engine)
    harness.assert_close(results["native"], results["loop"])


def test_a_kept_step_does_not_keep_its_cell():
    reference = weakref.ref(settled(CudnnCompatibleGRUCell(5)))
    gc.collect()
    assert reference() is None
