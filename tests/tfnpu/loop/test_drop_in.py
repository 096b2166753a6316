"""The stand-ins against TensorFlow's own `dynamic_rnn` and `bidirectional_dynamic_rnn`."""

import functools
import itertools
import logging

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import default_on, thorough
from tfnpu import contrib, npu_rnn
from tfnpu._src import compat, devices
from tfnpu._src.loop import single_call
from tfnpu._src.verify import report
from tfnpu._src.verify.watcher import Watcher

from .. import harness
from ..harness import v1

pytestmark = [harness.needs_tf1_cells, default_on("tf115", "tf_keras")]
only_on_tf1 = default_on("tf115")

BATCH, STEPS, DEPTH, UNITS = 4, 5, 3, 6
LENGTHS = [2, 5, 0, 1]
(X,) = harness.random_arrays((BATCH, STEPS, DEPTH))
cells = None if compat.KERAS_3 else v1.nn.rnn_cell
KEPT = "stays on TensorFlow's own loop"


class Own:
    """A plain cell of the user's, whose step also runs `twist(self, new_state)`."""

    state_size = output_size = UNITS

    def __init__(self, twist=lambda cell, state: state):
        self.twist, self.calls, self.kept = twist, 0, None

    def zero_state(self, batch_size, dtype):
        return tf.fill([batch_size, UNITS], 0.3)

    def __call__(self, inputs, state):
        self.kernel = v1.get_variable("kernel", [DEPTH + UNITS, UNITS])
        state = self.twist(self, tf.tanh(tf.matmul(tf.concat([inputs, state], 1), self.kernel)))
        return state, state


def counts(cell, state):
    cell.calls += 1
    return state / cell.calls


def differs_at_first(cell, state):
    scale, cell.calls = 1.0 if cell.calls else 2.0, 1
    return scale * state


def collects(cell, state):
    v1.add_to_collection("decayed", cell.kernel)
    return state


def caches(cell, state):
    cell.kept = 2 * cell.kernel[0] if cell.kept is None else cell.kept
    return state * cell.kept


def evaluate(module, build, control_flow_v2=False):
    """What a program can observe, with each variable set from its name."""
    with harness.session_graph(control_flow_v2) as graph:
        x = v1.placeholder_with_default(X, [None, STEPS, DEPTH])
        results, gradients = harness.with_gradients(
            lambda: build(module, x), [x], v1.trainable_variables
        )
        starts = {
            variable.initializer.inputs[1]: harness.random_arrays(
                variable.shape.as_list(), seed=sum(variable.name.encode())
            )[0]
            for variable in v1.global_variables()
        }
        with v1.Session() as session:
            session.run(v1.global_variables_initializer(), starts)
            values = session.run([results, gradients])
        return values, {
            "variables": [variable.name for variable in v1.global_variables()],
            "shapes": [leaf.shape.as_list() for leaf in tf.nest.flatten(results)],
            "collected": len(graph.get_collection("decayed")),
            "losses": len(v1.losses.get_regularization_losses()),
            "next scope": graph.unique_name("rnn"),
        }


@pytest.fixture
def compare(caplog):
    """Asserts that both modules give the same, and returns our log."""

    def run(build, control_flow_v2=False):
        expected, expected_facts = evaluate(v1.nn, build, control_flow_v2)
        with caplog.at_level(logging.INFO, "tfnpu"):
            actual, facts = evaluate(npu_rnn, build, control_flow_v2)
        assert facts == expected_facts
        tf.nest.assert_same_structure(actual, expected)
        harness.assert_close(actual, expected)
        return "\n".join(each.getMessage() for each in caplog.records if each.name == "tfnpu")

    return run


def fed(lengths):
    return v1.placeholder_with_default(lengths, [None])


def running(make_cell, lengths=None, **options):
    return lambda nn, x: nn.dynamic_rnn(
        make_cell(), x, lengths and fed(lengths), dtype=tf.float32, **options
    )


@only_on_tf1
def test_stock_cells_take_our_engines_with_lengths_of_any_kind(compare):
    def build(nn, x):
        cell = cells.DropoutWrapper(cells.LSTMCell(UNITS), 1.0)
        return nn.dynamic_rnn(cell, x, fed([2.7, 9.0, 0.0, -1.0]), None, tf.float32, None, True)

    assert compare(build).startswith("engine fused")


@pytest.mark.parametrize(
    "control_flow_v2",
    [pytest.param(False, marks=only_on_tf1), pytest.param(True, marks=default_on("tf_keras"))],
)
def test_a_repeatable_cell_of_the_users_takes_our_engines(compare, control_flow_v2):
    def build(nn, x):
        with v1.variable_scope("model", regularizer=tf.nn.l2_loss, use_resource=control_flow_v2):
            return running(Own, LENGTHS)(nn, x)

    assert compare(build, control_flow_v2).startswith("engine ")


@only_on_tf1
def test_both_directions_are_a_pair(compare):
    def build(nn, x):
        ahead, behind, start = cells.BasicRNNCell(2), Own(), tf.tile(x[:, 0], [1, 2])
        x, lengths = tf.transpose(x, [1, 0, 2]), fed(np.int64(LENGTHS))
        return nn.bidirectional_dynamic_rnn(
            ahead, behind, x, lengths, None, start, tf.float32, None, False, True, "both"
        )

    assert KEPT not in compare(build)


def test_a_keras_cell_keeps_the_names_of_its_variables(compare):
    assert KEPT not in compare(running(lambda: compat.keras.layers.SimpleRNNCell(UNITS)))


def dense_layer(cell, state):
    return compat.keras.layers.Dense(UNITS)(state)


def taking_from(numbers):
    return lambda cell, state: state * next(numbers)


@only_on_tf1
@pytest.mark.parametrize(
    ("make_twist", "reason"),
    [
        (lambda: counts, "changes Own.calls"),
        (lambda: differs_at_first, "would build other ops"),
        (lambda: collects, "adds to the collection 'decayed'"),
        (lambda: caches, "keeps a tensor from its first call"),
        (lambda: dense_layer, "makes the variable"),
        (lambda: taking_from(itertools.count(2.0)), "may take a new item"),
        (lambda: lambda _, state: v1.layers.dense(state, UNITS), "rnn/dense_1/kernel"),
        pytest.param(lambda: lambda _, state: tf.nn.softmax(state), "Softmax", marks=thorough),
    ],
)
def test_a_cell_that_would_notice_a_second_call_gets_none(compare, make_twist, reason):
    log = compare(running(lambda: Own(make_twist())))
    assert KEPT in log
    assert reason in log


@only_on_tf1
def test_a_weight_with_new_noise_at_each_step_stays_in_the_loop():
    def noisy(getter, *args, **kwargs):
        return getter(*args, **kwargs) + tf.random.normal([])

    with harness.session_graph(False), v1.variable_scope("noisy", custom_getter=noisy):
        cell = cells.BasicRNNCell(1)
        with pytest.raises(ValueError, match="keeps a tensor from its first call"):
            running(lambda: cell, engine="fused")(npu_rnn, tf.constant(X))


def test_a_cell_keeps_the_getter_of_its_first_call():
    def noisy(getter, *args, **kwargs):
        return getter(*args, **kwargs) + tf.random.normal([], seed=1)

    def called_once(scope, getter):
        cell = cells.MultiRNNCell([contrib.rnn.LayerNormBasicLSTMCell(2, layer_norm=False)])
        with v1.variable_scope(scope, custom_getter=getter):
            cell(tf.constant(X[:, 0]), cell.zero_state(BATCH, tf.float32))
        return cell

    with harness.session_graph(False):
        assert single_call.is_stock(called_once("plain", None), None)
        with pytest.raises(ValueError, match="random op with a seed"):
            running(lambda: called_once("noisy", noisy), engine="fused")(npu_rnn, tf.constant(X))


@only_on_tf1
def test_a_seed_in_the_activation_draws_the_same_masks(compare):
    drop = functools.partial(v1.nn.dropout, rate=0.5, seed=3)
    assert "seed" in compare(running(lambda: cells.BasicRNNCell(UNITS, drop)))


@only_on_tf1
def test_seeded_dropout_draws_the_same_masks(compare):
    def make():
        return cells.DropoutWrapper(cells.BasicRNNCell(UNITS), output_keep_prob=0.5, seed=3)

    assert "seed" in compare(running(make, parallel_iterations=1))
    with harness.session_graph(False), pytest.raises(ValueError, match="random op with a seed"):
        running(make, engine="fused")(npu_rnn, tf.constant(X))


@only_on_tf1
@pytest.mark.skipif(not compat.TENSORFLOW_1, reason="needs tf.contrib")
def test_attention_keeps_its_history(compare):
    def build(nn, x):
        attention = tf.contrib.seq2seq.LuongAttention(DEPTH, x)
        cell = tf.contrib.seq2seq.AttentionWrapper(
            cells.BasicRNNCell(DEPTH), attention, alignment_history=True
        )
        outputs, state = nn.dynamic_rnn(cell, x, [2, 3, 0, 1], dtype=tf.float32)
        return outputs, state.alignment_history.stack(), state.time

    assert KEPT in compare(build)


def upstream_types(tensor):
    seen, pending = set(), [tensor.op]
    while pending:
        operation = pending.pop()
        if operation not in seen:
            seen.add(operation)
            pending += [*(each.op for each in operation.inputs), *operation.control_inputs]
    return {operation.type for operation in seen}


@only_on_tf1
def test_an_npu_gets_no_v1_loop_or_else_a_warning(monkeypatch):
    monkeypatch.setattr(devices, "npu_expected", lambda: True)
    with harness.session_graph(False):
        x = tf.constant(X)
        outputs, _ = running(lambda: Own(lambda _, state: tf.nn.softmax(state)))(npu_rnn, x)
        assert "Enter" not in upstream_types(outputs)
        with pytest.warns(RuntimeWarning, match="changes Own.calls"):
            running(lambda: Own(counts), scope="counting")(npu_rnn, x)
    with harness.session_graph(True), pytest.warns(RuntimeWarning, match="TensorList.*Own.calls"):
        running(lambda: Own(counts))(npu_rnn, tf.constant(X))


def test_what_only_tensorflows_loop_can_do_stays_there(monkeypatch):
    monkeypatch.setattr(devices.gpus, "visible", lambda: ["a GPU"])

    def refused(reason, cell, **options):
        with pytest.raises(ValueError, match=reason):
            running(lambda: cell, engine="fused", **options)(npu_rnn, tf.constant(X))

    with harness.session_graph(False) as graph:
        refused("to the host", cells.BasicRNNCell(2), swap_memory=True, scope="swapping")
        refused("one dropout mask", compat.keras.layers.SimpleRNNCell(2, dropout=0.5))
        with graph.gradient_override_map({"Identity": "ZerosLike"}):
            refused("gradient_override_map", cells.BasicRNNCell(2))


def test_a_name_inside_the_old_loop_is_not_given_to_another_tensor():
    with harness.session_graph(False) as graph:
        run = running(lambda: cells.BasicRNNCell(UNITS), engine="loop")
        outputs, _ = run(npu_rnn, tf.constant(X))
    assert outputs.name == "rnn/transpose_1:0"
    assert not any(each.name.startswith("rnn/while/") for each in graph.get_operations())


@harness.needs_tf2
def test_eager_code_calls_the_users_cell_at_each_step():
    cell = Own(counts)
    npu_rnn.dynamic_rnn(cell, tf.constant(X), [1, 2, 0, 1], dtype=tf.float32)
    assert cell.calls == STEPS


@only_on_tf1
def test_verify_compares_what_moved_and_lists_what_stayed():
    findings = []
    watcher = Watcher(__file__, 2, findings.append, lambda: None)
    with harness.session_graph(False), watcher.installed(), v1.Session() as session:
        x = tf.constant(X[:, :2])
        moved = npu_rnn.dynamic_rnn(Own(), x, dtype=tf.float32, scope="moved")
        stayed = npu_rnn.dynamic_rnn(Own(counts), x, dtype=tf.float32, scope="stayed")
        session.run(v1.global_variables_initializer())
        session.run([moved, stayed])
    first, second = report.by_site(findings)
    assert (first.verdict, second.verdict) == ("agrees", "unchecked")
    assert "changes Own.calls" in "".join(second.lines())
