"""What "auto" builds for an NPU: only ops that the card takes, and the results of "loop"."""

import collections
import importlib.util
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfnpu
from tests.markers import default_on, marked, thorough
from tfnpu._src import compat
from tfnpu._src.engines.graph_ops import nodes

from .. import harness
from ..compiler import comparing
from ..compiler.comparing import BATCH, DEPTH, RAGGED, STEPS, UNITS
from ..machine import machine_fixture  # noqa: F401

# Huawei's adapters exist for these two stacks.
pytestmark = [default_on("tf26", "tf115"), pytest.mark.filterwarnings("error::RuntimeWarning")]

CARD_OPS = set((Path(__file__).parents[2] / "data" / "ascend" / "ops.txt").read_text().split())
MODE = "session_v2" if compat.TENSORFLOW_1 else "function"
layers = compat.keras.layers


@pytest.fixture(autouse=True)
def npu(machine):
    """The stand-in adapter, with its changes to `tf.function`."""
    machine.add_npu()
    machine.install_adapters()
    tfnpu.select_device(strict=True)


def ops_behind(results):
    """How often each op occurs in what computes `results`, with the functions that those call."""
    seen, pending = set(), [leaf.op for leaf in tf.nest.flatten(results)]
    library = pending[0].graph.as_graph_def().library
    while pending:
        operation = pending.pop()
        if operation not in seen:
            seen.add(operation)
            pending += [*(each.op for each in operation.inputs), *operation.control_inputs]
    functions = {function.signature.name: function.node_def for function in library.function}
    counts, pending = collections.Counter(), [operation.node_def for operation in seen]
    while pending:
        node = pending.pop()
        counts["While" if node.op == "StatelessWhile" else node.op] += 1
        for value in node.attr.values():
            pending += functions.get(value.func.name, [])
    return counts


def assert_for_the_card(results, loops):
    ops = ops_behind(results)
    assert set(ops) - CARD_OPS == set()
    assert (ops["While"], {"Switch", "If", "StatelessIf"} & set(ops)) == (loops, set())


def gru():
    return tfnpu.CudnnCompatibleGRUCell(UNITS)


def lstm(units=UNITS, **options):
    return layers.LSTMCell(units, recurrent_activation="sigmoid", **options)


def with_dropout():
    """Its mask stays the same for all steps, as Keras's does. Here it follows from a seed."""

    def update(cell, x, h):
        noise = tf.raw_ops.StatelessRandomUniformInt(
            shape=[BATCH, UNITS], seed=[1, 2], minval=0, maxval=2
        )
        return tf.tanh(cell.dense("x", x) + cell.dense("h", h * 2 * tf.cast(noise, tf.float32)))

    return comparing.simple(update)


def with_a_comparison():
    def update(cell, x, h):
        total = cell.dense("x", x) + cell.dense("h", h)
        return tf.compat.v2.where(total > 0, tf.tanh(total), 0.1 * total)

    return comparing.simple(update)


def uncompiled():
    return comparing.simple(lambda cell, x, h: tf.tanh(tf.cumsum(cell.dense("x", x) + h, 1)))


CELLS = {
    "gru": gru,
    "lstm": lstm,
    "stack": lambda: layers.StackedRNNCells([lstm(7), gru()]),
    "dropout": with_dropout,
    "comparison": with_a_comparison,
}


def compare_with_the_loop(monkeypatch, make_cell, loops, **options):
    with_gradients, checked = harness.with_gradients, []

    def checking(*arguments):
        results = with_gradients(*arguments)
        if checked and not tf.executing_eagerly():  # "loop" comes first.
            assert_for_the_card(results, loops)
        checked.append(results)
        return results

    monkeypatch.setattr(harness, "with_gradients", checking)
    comparing.assert_like_the_loop(make_cell, ["auto"], **{"mode": MODE, **options})
    assert len(checked) == 2


USUAL = {
    ("gru", None, 0): (),
    ("stack", RAGGED, 1): default_on("tf26"),
    ("comparison", RAGGED, 0): default_on("tf115"),
}


@pytest.mark.parametrize(
    ("cell", "lengths", "unknown_axes"),
    [
        pytest.param(*case, marks=USUAL.get(case, thorough))
        for cell in CELLS
        for lengths in (None, RAGGED)
        for case in [(cell, lengths, unknown_axes) for unknown_axes in (0, 1, 2)]
    ],
)
def test_a_compiled_cell_is_one_while_for_each_pass(monkeypatch, cell, lengths, unknown_axes):
    compare_with_the_loop(monkeypatch, CELLS[cell], 2, lengths=lengths, unknown_axes=unknown_axes)


@harness.needs_tf2
@pytest.mark.parametrize("mode", marked(["eager", "session_v2"], {"session_v2": thorough}))
def test_other_ways_to_run(monkeypatch, mode):
    compare_with_the_loop(monkeypatch, gru, 2, mode=mode, shape=(13, BATCH, DEPTH))


@default_on("tf115")
def test_another_cell_is_unrolled(monkeypatch):
    compare_with_the_loop(monkeypatch, uncompiled, 0)


def test_every_op_of_a_program_is_on_the_list():
    with tf.Graph().as_default() as graph:
        x = harness.v1.placeholder(tf.float32, [BATCH, UNITS])
        for name, function in nodes._ELEMENTWISE.items():
            if name == "select":
                function(x > 0, x, x)
                continue
            try:
                function(x)
            except TypeError:
                function(x, x)
    assert {operation.type for operation in graph.get_operations()} - CARD_OPS == set()


@default_on("tf115")
def test_two_directions():
    def model(x):
        def run(engine):
            return harness.with_gradients(
                lambda: tfnpu.npu_bidirectional_dynamic_rnn(
                    *cells, x, None, None, tf.float32, RAGGED, engine=engine
                ),
                [x],
                lambda: [*cells[0].weights, *cells[1].weights],
            )

        ours = run("auto")
        assert_for_the_card(ours, 4)
        return ours, run("loop")

    cells = [harness.built_cell(DEPTH, UNITS, seed) for seed in (1, 2)]
    inputs = harness.random_arrays((STEPS, BATCH, DEPTH))
    harness.assert_close(*harness.evaluate(MODE, lambda: model, inputs, unknown_axes=2))


def test_a_keras_layer_with_a_mask_has_only_static_shapes():
    with harness.session_graph(control_flow_v2=True) as graph:
        x = harness.v1.placeholder(tf.float32, [BATCH, STEPS, DEPTH])
        layer = tfnpu.GRU(UNITS)
        outputs = tf.nest.flatten(layer(layers.Masking()(x)))
        weights = list(map(harness.tf_variable, layer.trainable_weights))
        assert_for_the_card([outputs, tf.gradients(outputs, [x, *weights])], 2)
    loops = [op for op in graph.get_operations() if op.type.endswith("While")]
    assert len(loops) == 2
    assert all(each.shape.is_fully_defined() for loop in loops for each in loop.outputs)


@harness.needs_tf1_cells
@default_on("tf115")
def test_dropout_that_changes_at_every_step():
    cells = harness.v1.nn.rnn_cell
    with harness.session_graph(control_flow_v2=True), harness.v1.Session() as session:
        x = tf.ones([STEPS, BATCH, DEPTH])
        inner = harness.random_cell(DEPTH, UNITS)
        wrapped = cells.DropoutWrapper(inner, output_keep_prob=0.5)
        dropped, _ = tfnpu.npu_dynamic_rnn(wrapped, x, dtype=tf.float32)
        whole, _ = tfnpu.npu_dynamic_rnn(inner, x, dtype=tf.float32, engine="loop")
        kept = tf.cast(tf.not_equal(dropped, 0), tf.float32)
        ours = [dropped, tf.gradients(dropped, x)]
        assert_for_the_card(ours, 2)
        expected = [2 * kept * whole, tf.gradients(2 * kept * whole, x)]
        session.run(harness.v1.global_variables_initializer())
        ours, expected, kept = session.run([ours, expected, kept])
    harness.assert_close(ours, expected)
    assert not np.array_equal(kept[1], kept[2])


@harness.needs_tf2
@thorough
def test_a_gradient_of_a_gradient_where_functions_are_inlined():
    cell = harness.built_cell(DEPTH, UNITS)

    def penalty_gradient(engine, x):
        outputs, _ = tfnpu.npu_dynamic_rnn(cell, x, dtype=tf.float32, engine=engine)
        (first,) = tf.gradients(outputs**2, x)
        return tf.gradients(first**2, x)

    def model(x):
        return [penalty_gradient(engine, x) for engine in ("auto", "unroll")]

    inputs = harness.random_arrays((4, 2, DEPTH))
    harness.assert_close(*harness.evaluate(MODE, lambda: model, inputs))


@pytest.mark.skipif(not importlib.util.find_spec("sacrebleu"), reason="needs the translator")
def test_the_translator():
    from scripts.translator import batches, config, hardware, learner, model

    settings = config.Config(num_units=6, num_layers=1, batch_size=3, dropout=0.3)
    where = hardware.start(None, npu_mode=False)
    translator = model.Model(settings, 11, 13, where.engine)
    student = learner.Learner(translator, settings, where.strategy)

    @tf.function(autograph=False)
    def train_and_search(ids, lengths):
        loss = student.step(batches.Batch(ids, lengths, ids, lengths), lengths[0], tf.constant(0.1))
        memory, states = translator.encode(ids, lengths)
        scores = translator.step(memory, ids[:, :1], states)
        updates = [op for op in loss.graph.get_operations() if op.type == "ResourceApplyAdam"]
        with tf.control_dependencies(updates):
            assert_for_the_card([tf.identity(loss), scores], 3 + 3 + 2)
        return loss

    assert np.isfinite(train_and_search(tf.fill([3, STEPS], 4), tf.constant([2, STEPS, 1])))
