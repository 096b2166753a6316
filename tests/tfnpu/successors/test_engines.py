"""Which engine the cells, stacks and layers get, and that it computes what the loop does."""

import logging

import pytest
import tensorflow as tf

from tests.markers import default_on, marked, thorough
from tfnpu import contrib, npu_dynamic_rnn

from .. import harness
from ..compiler.comparing import SESSION_MODE, assert_like_the_loop
from . import cases
from .cases import BATCH, DEPTH, STEPS, UNITS

v1 = tf.compat.v1
pytestmark = harness.needs_tf1_cells


@pytest.fixture
def chosen(caplog):
    """The engines that have been picked so far, in a TensorFlow 1 graph."""
    caplog.set_level(logging.INFO, "tfnpu")
    with cases.tf1_graph():
        yield lambda: [record.args[0] for record in caplog.records if record.name == "tfnpu"]


def are_fast(engines, count):
    return len(engines) == count and set(engines) <= set(harness.COMPILING_ENGINES)


def test_every_cell_and_layer_gets_a_fast_engine(chosen):
    x = tf.ones([STEPS, BATCH, DEPTH])
    cells = [make(contrib) for make in cases.CELLS.values()]
    cells.append(contrib.rnn.LayerNormBasicLSTMCell(UNITS, dropout_keep_prob=tf.constant(0.5)))
    npu_dynamic_rnn(cases.library().MultiRNNCell(cells), x, dtype=tf.float32)
    contrib.cudnn_rnn.CudnnGRU(1, UNITS)(x)
    contrib.cudnn_rnn.CudnnLSTM(1, UNITS)(x)
    assert are_fast(chosen(), 3)


@pytest.mark.parametrize(
    "name",
    marked(
        cases.CELLS, {**dict.fromkeys(cases.CELLS, thorough), "lstm_block": default_on("tf_keras")}
    ),
)
def test_the_fast_engines_agree_with_the_loop(name):
    assert_like_the_loop(lambda: cases.CELLS[name](contrib), mode=SESSION_MODE, tolerance=2e-4)


def dropping(**seed):
    cell = cases.library().BasicRNNCell(UNITS)
    return [cases.library().DropoutWrapper(cell, output_keep_prob=0.5, **seed)]


@default_on("tf_keras")
def test_stacks_of_library_cells_take_our_loop(chosen):
    x, options = tf.ones([STEPS, BATCH, DEPTH]), {"dtype": tf.float32}
    contrib.rnn.stack_bidirectional_rnn(dropping(), dropping(), tf.unstack(x), **options)
    options.update(time_major=True, scope="dynamic")
    contrib.rnn.stack_bidirectional_dynamic_rnn(dropping(), dropping(), x, **options)
    assert are_fast(chosen(), 4)


@default_on("tf115")
def test_a_seed_keeps_a_static_stack_unrolled(chosen):
    x, options = tf.ones([2, BATCH, DEPTH]), {"dtype": tf.float32}
    contrib.rnn.stack_bidirectional_rnn(dropping(), dropping(seed=0), tf.unstack(x), **options)
    assert chosen() == []
