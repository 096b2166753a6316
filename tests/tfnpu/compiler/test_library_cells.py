"""The cells and wrappers of TensorFlow and Keras, on each fast engine against the loop."""

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import default_on, thorough
from tfnpu import CudnnCompatibleGRUCell, npu_dynamic_rnn
from tfnpu._src import compat
from tfnpu._src.cells import protocol
from tfnpu._src.compiler.outside import Outside
from tfnpu._src.verify import internals

from .. import harness
from .comparing import (
    BATCH,
    DEPTH,
    SESSION_MODE,
    STEPS,
    UNITS,
    assert_like_the_loop,
    results_by_engine,
)

layers = compat.keras.layers


def each_of(cells, **stacks):
    """A cell takes seconds, so the default run has only the named ones, each on its own stacks."""
    params = [
        pytest.param(name, marks=default_on(*stacks[name].split()) if name in stacks else thorough)
        for name in cells
    ]
    assert set(stacks) <= set(cells)
    return pytest.mark.parametrize("name", params)


on_engines = pytest.mark.parametrize(
    "engines",
    [("fused", "native"), *([pytest.param(("xla",), marks=thorough)] if compat.HAS_XLA else [])],
    ids="-".join,
)

TF1_CELLS = {
    "rnn": lambda r: r.BasicRNNCell(UNITS, tf.nn.relu),
    "gru": lambda r: r.GRUCell(UNITS),
    "basic_lstm": lambda r: r.BasicLSTMCell(UNITS),
    "flat_state": lambda r: r.MultiRNNCell(
        [r.BasicLSTMCell(n, state_is_tuple=False) for n in (7, UNITS)], state_is_tuple=False
    ),
    "peepholes_projection_clips": lambda r: r.LSTMCell(7, True, 0.4, None, UNITS, 0.3),
    "residual_stack": lambda r: r.MultiRNNCell(
        [r.GRUCell(7), r.ResidualWrapper(r.BasicLSTMCell(7)), CudnnCompatibleGRUCell(UNITS)]
    ),
    "variational_dropout": lambda r: r.DropoutWrapper(
        r.BasicLSTMCell(UNITS), 0.7, 0.6, 0.8, True, DEPTH, tf.float32
    ),
}


@harness.needs_tf1_cells
@on_engines
@each_of(
    TF1_CELLS,
    gru="tf26",
    basic_lstm="tf_keras",
    flat_state="tf115",
    peepholes_projection_clips="tf115",
    variational_dropout="tf115",
)
def test_tf1_cells(name, engines):
    assert_like_the_loop(
        lambda: TF1_CELLS[name](harness.v1.nn.rnn_cell), engines, mode=SESSION_MODE, unknown_axes=2
    )


CONTRIB_CELLS = {
    "lstm_block": lambda r: r.LSTMBlockCell(UNITS),
    "lstm_block_peepholes_clip": lambda r: r.LSTMBlockCell(UNITS, 0.7, 0.4, True),
    "gru_block": lambda r: r.GRUBlockCellV2(UNITS),
    "layer_norm": lambda r: r.LayerNormBasicLSTMCell(UNITS),
    "nas": lambda r: r.NASCell(UNITS),
    "coupled": lambda r: r.CoupledInputForgetGateLSTMCell(UNITS, use_peepholes=True),
    "ugrnn": lambda r: r.UGRNNCell(UNITS),
    "ind_rnn": lambda r: r.IndRNNCell(UNITS),
    "sru": lambda r: r.SRUCell(UNITS),
    "highway": lambda r: r.HighwayWrapper(r.GRUCell(DEPTH)),
    "projections": lambda r: r.OutputProjectionWrapper(
        r.InputProjectionWrapper(r.BasicLSTMCell(UNITS), 7), 2
    ),
}


@pytest.mark.skipif(not compat.TENSORFLOW_1, reason="needs tf.contrib")
@each_of(CONTRIB_CELLS, lstm_block_peepholes_clip="tf115", gru_block="tf115", layer_norm="tf115")
def test_contrib_cells(name):
    assert_like_the_loop(lambda: CONTRIB_CELLS[name](tf.contrib.rnn), tolerance=2e-4)


DROPOUT = {"dropout": 0.3, "recurrent_dropout": 0.4}
KERAS_CELLS = {
    "simple": lambda: layers.SimpleRNNCell(UNITS, **DROPOUT),
    "gru": lambda: layers.GRUCell(UNITS, reset_after=True),
    "gru_reset_before": lambda: layers.GRUCell(UNITS, reset_after=False, **DROPOUT),
    "lstm": lambda: layers.LSTMCell(UNITS, recurrent_activation="hard_sigmoid"),
    "stack_with_dropout": lambda: layers.StackedRNNCells(
        [layers.LSTMCell(7, **DROPOUT), layers.GRUCell(UNITS, reset_after=True, **DROPOUT)]
    ),
}


@on_engines
@each_of(KERAS_CELLS, simple="keras3 tf_keras tf26 tf115", gru="keras3")
def test_keras_cells(name, engines, monkeypatch):
    # So that every engine's call finds the masks that the first one drew.
    monkeypatch.setattr(protocol, "reset_dropout_masks", lambda cell: None)
    assert_like_the_loop(KERAS_CELLS[name], engines, training=True)


@harness.needs_tf2
@default_on("keras3", "tf_keras")
def test_a_keras_stack_in_eager_code(monkeypatch):
    monkeypatch.setattr(protocol, "reset_dropout_masks", lambda cell: None)
    assert_like_the_loop(KERAS_CELLS["stack_with_dropout"], mode="eager", training=True)


def dropout_stack(keep):
    r = harness.v1.nn.rnn_cell
    return r.MultiRNNCell([r.DropoutWrapper(r.BasicLSTMCell(n), keep, keep, keep) for n in (7, 2)])


@harness.needs_tf1_cells
@pytest.mark.parametrize("engine", harness.COMPILING_ENGINES)
@default_on("tf115")
def test_dropout_wrappers_with_the_draws_held_equal(engine, monkeypatch):
    """The unrolled cell is given, step by step, the numbers that the engine drew all at once."""
    drawn, draw, reads = [], Outside.draws, iter(range(1000))
    (module,) = {m for m, name in internals.random_operations() if name == "random_uniform"}

    def replay(*_, **__):
        step, op = divmod(next(reads), len(drawn))
        return drawn[op][step]

    def record(*arguments):
        drawn.append(draw(*arguments))
        if len(drawn) == 6:  # The input, the output and h of each layer.
            monkeypatch.setattr(module, "random_uniform", replay)
        return drawn[-1]

    monkeypatch.setattr(Outside, "draws", record)
    results = results_by_engine(
        # A keep probability of unknown shape, as from a bare placeholder.
        lambda: dropout_stack(harness.v1.placeholder_with_default(0.7, None)),
        [engine, "unroll"],
        SESSION_MODE,
    )
    harness.assert_close(results[engine], results["unroll"])


@harness.needs_tf1_cells
@pytest.mark.parametrize("engine", ["fused", "native"])
@default_on("tf115")
def test_dropout_draws_anew_for_each_step_row_call_and_run(engine):
    with harness.session_graph(False), harness.v1.Session() as session:
        harness.v1.set_random_seed(1)
        r = harness.v1.nn.rnn_cell
        cell = r.DropoutWrapper(r.BasicRNNCell(400, tf.sigmoid), output_keep_prob=0.7)
        x = tf.ones([STEPS, BATCH, DEPTH])
        calls = [npu_dynamic_rnn(cell, x, dtype=tf.float32, engine=engine)[0] for _ in range(2)]
        session.run(harness.v1.global_variables_initializer())
        kept = np.reshape([session.run(calls) for _ in range(2)], [-1, 400]) != 0
    assert abs(kept.mean() - 0.7) < 0.01
    correlations = np.corrcoef(kept) - np.eye(len(kept))
    assert np.abs(correlations).max() < 0.25
