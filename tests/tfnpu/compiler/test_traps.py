"""Steps whose ops look ordinary, but which a program would run differently from the loop."""

import sys

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import default_on
from tfnpu import npu_bidirectional_dynamic_rnn, npu_dynamic_rnn

from .. import harness
from .comparing import BATCH, DEPTH, QUICK_MODE, UNITS, Cell, results_of, simple
from .traps import LENGTHS, STEPS, assert_auto_like_the_loop, cases, choices, rnn, sequence

pytestmark = default_on("keras3", "tf115")
v1, where = harness.v1, tf.compat.v2.where
plain_rnn = rnn(lambda cell, h: h)


def row_numbers(h):
    return tf.cast(tf.range(tf.shape(h)[0]), tf.float32)


ROWS = {
    "mean_of_rows": (rnn(lambda c, h: h - tf.reduce_mean(h, 0)), "op Mean"),
    "sum_of_all": (rnn(lambda c, h: h + tf.reduce_sum(h) / 99), "op Sum"),
    "reversed_rows": (rnn(lambda c, h: h[::-1]), "op StridedSlice"),
    "unstacked_rows": (rnn(lambda c, h: tf.stack(tf.unstack(h), 1)), "op Unpack"),
    "stacked_columns": (rnn(lambda c, h: tf.stack(tf.unstack(h, axis=1))), "op Pack"),
    "rows_after_an_ellipsis": (rnn(lambda c, h: h[..., ::-1, :]), "op StridedSlice"),
    "tiled_rows": (rnn(lambda c, h: tf.tile(h, [2, 1])[1 : UNITS + 1]), "op Tile"),
    "einsum_over_rows": (
        rnn(lambda c, h: tf.einsum("bi,bj->ij", h, c.weight("w", UNITS, UNITS))),
        "op (Einsum|Transpose|MatMul)",
    ),
    "first_row": (rnn(lambda c, h: h + h[:1]), "op StridedSlice"),
    "gram": (rnn(lambda c, h: h @ tf.matmul(h, h, transpose_a=True) / 9), "op MatMul"),
    "rows_on_the_right": (rnn(lambda c, h: c.weight("w", UNITS, UNITS) @ h), "op MatMul"),
    "transpose": (rnn(lambda c, h: tf.transpose(h)), "op Transpose"),
    "row_sums_as_columns": (rnn(lambda c, h: h * tf.reduce_mean(h, 1)), "op Mul"),
    "column_as_row": (rnn(lambda c, h: h * tf.reshape(h[:, :1], [1, -1])), "op Mul"),
    "select_rows": (rnn(lambda c, h: v1.where(row_numbers(h) > 1, h, -h)), "op Select"),
    "number_of_rows": (rnn(lambda c, h: h * 4 / tf.cast(tf.shape(h)[0], tf.float32)), None),
    "constant_for_each_row": (rnn(lambda c, h: h * tf.cos(row_numbers(h))[:, None]), None),
    "constant_for_each_column": (rnn(lambda c, h: h * tf.cos(row_numbers(h))), None),
    "weight_for_each_row": (rnn(lambda c, h: h * c.weight("w", UNITS, UNITS)), None),
}


@cases(ROWS)
@default_on("keras3")
def test_ops_on_rows_when_the_batch_size_is_the_width(make_cell, cause):
    assert_auto_like_the_loop(make_cell, cause, inputs=sequence(UNITS), lengths=(*LENGTHS, 7))


def row(cell, name):
    return cell.weight(name, 1, UNITS)


ONE_ROW = {
    "add_n": (rnn(lambda c, h: tf.add_n([row(c, "a"), row(c, "b"), h])), None),
    "squeeze": (rnn(lambda c, h: (tf.squeeze(h) * 0.5)[None]), None),
    "weight_as_state": (rnn(lambda c, h: row(c, "a") * 2), None),
}


@cases(ONE_ROW)
@default_on("keras3")
def test_a_batch_of_one(make_cell, cause):
    assert_auto_like_the_loop(make_cell, cause, inputs=sequence(1))


@tf.custom_gradient
def reversed_gradient(x):
    return tf.identity(x), lambda d: -d


GRADIENTS = {
    "custom": (rnn(lambda c, h: reversed_gradient(h)), "custom gradient"),
    "custom_on_a_weight": (
        rnn(lambda c, h: h * reversed_gradient(c.weight("w", UNITS) * 1)),
        "custom gradient",
    ),
    "stopped": (rnn(lambda c, h: h * tf.stop_gradient(h + c.weight("w", UNITS))), None),
    "straight_through": (rnn(lambda c, h: h + tf.stop_gradient(tf.sign(h) - h)), None),
    "weight_as_bool": (
        rnn(lambda c, h: h * tf.cast(where(h > 0, tf.cast(row(c, "w"), tf.bool), False), h.dtype)),
        None,
    ),
    "steep_leaky_relu": (rnn(lambda c, h: tf.nn.leaky_relu(h, 1.1) / 2), None),
}


@cases(GRADIENTS)
@default_on("keras3")
def test_unusual_gradients(make_cell, cause):
    assert_auto_like_the_loop(make_cell, cause, lengths=LENGTHS)


@pytest.mark.parametrize("engine", harness.COMPILING_ENGINES)
@default_on("keras3")
def test_ties_and_kinks(engine):
    def step(cell, x, h):
        kinked = (tf.nn.relu, tf.nn.relu6, tf.nn.leaky_relu, tf.nn.elu, tf.nn.selu, tf.abs)
        outputs = [function(x) for function in kinked]
        for function in (tf.minimum, tf.maximum):
            outputs += [function(x, h), function(x, x), function(6.0, x), function(x, 0.0)]
        return outputs, tf.clip_by_value(x, 0.0, 6.0)

    inputs = np.random.RandomState(0).choice(np.float32([0, 6, -1]), (4, BATCH, DEPTH))
    ours, loops = (
        results_of(lambda: Cell(step, DEPTH), e, inputs=inputs) for e in (engine, "loop")
    )
    harness.assert_close(ours, loops)


@pytest.mark.parametrize("engine", harness.COMPILING_ENGINES)
@pytest.mark.parametrize(
    ("padding", "lengths"), [(np.nan, LENGTHS), (0, (9,) * BATCH)], ids=["nan", "pole"]
)
@default_on("keras3")
def test_the_padding_does_no_harm(engine, padding, lengths):
    """The loop stops after the longest row, so it never meets a pole in the steps after that."""
    inputs = np.abs(sequence()) + 0.5
    inputs[np.arange(STEPS)[:, None] >= lengths] = padding

    def make_cell():
        prepare = tf.math.log if padding == 0 else tf.identity
        return simple(lambda c, x, h: tf.tanh(c.dense("dense", tf.concat([prepare(x), h], 1))))

    ours, loops = (
        results_of(make_cell, e, inputs=inputs, lengths=lengths) for e in (engine, "loop")
    )
    harness.assert_close(ours, loops, 1e-4)


def counter():
    with tf.init_scope():
        return v1.Variable(0.0, trainable=False, use_resource=True)


def count_steps(cell, h):
    return h + 0 * cell.steps.assign_add(1.0)


def after_a_check(cell, h):
    with tf.control_dependencies([tf.debugging.assert_less(h, 2.0)]):
        return tf.identity(h)


def on_a_device(cell, h):
    with tf.device("/device:CPU:0"):
        return h * 0.5


def add_a_loss(cell, h):
    v1.add_to_collection("losses", tf.reduce_sum(cell.weight("w", UNITS)))
    return h


EFFECTS = {
    "write": (lambda: rnn(count_steps, steps=counter())(), "Assign"),
    "assertion": (rnn(after_a_check), "control dependency|op Assert|op If"),
    "device": (rnn(on_a_device), "places the op .* on .*CPU"),
    "collection": (rnn(add_a_loss), "collection 'losses'"),
    "py_function": (
        rnn(lambda c, h: h + 0 * tf.reshape(v1.py_func(lambda: np.float32(1), [], tf.float32), [])),
        "PyFunc",
    ),
    "function": (rnn(lambda c, h: tf.function(tf.sin)(h)), "PartitionedCall"),
    "cond": (rnn(lambda c, h: tf.cond(c.weight("w") > 0, lambda: h, lambda: -h)), "op .*If"),
}


@cases(EFFECTS)
@default_on("keras3")
def test_effects_and_control_flow(make_cell, cause):
    assert_auto_like_the_loop(make_cell, cause)


@tf.RegisterGradient("TfnpuTestHalved")
def _halved(op, d):
    return d / 2


def overridden(graph_of):
    def change(cell, h):
        with graph_of(cell).gradient_override_map({"Identity": "TfnpuTestHalved"}):
            return tf.identity(h)

    return change


def with_own_graph(change):
    """TF1 code often keeps its graph in a variable, where the default graph would do."""

    def make_cell():
        graph = v1.get_default_graph()
        return rnn(change, graph=lambda: graph)()

    return make_cell


def depend_in_own_graph(cell, h):
    with cell.graph().control_dependencies([tf.sin(h)]):
        return tf.identity(h)


def collect_in_own_graph(cell, h):
    cell.graph().add_to_collection("gates", h)
    return h


def draw_in_own_graph(cell, h):
    with cell.graph().as_default():
        noise = tf.random.uniform([UNITS], 1.0, 1.0)
    return h * noise


GRAPHS = {
    "override": (rnn(overridden(lambda cell: v1.get_default_graph())), "custom gradient"),
    "own_override": (with_own_graph(overridden(lambda cell: cell.graph())), "gradient_override"),
    "own_dependency": (with_own_graph(depend_in_own_graph), "control dependency on Sin"),
    "own_collection": (with_own_graph(collect_in_own_graph), "collection 'gates'"),
    "own_draw": (with_own_graph(draw_in_own_graph), "op RandomUniform"),
}


@cases(GRAPHS)
@default_on("tf115")
def test_what_a_step_does_through_its_graph(make_cell, cause):
    assert_auto_like_the_loop(make_cell, cause, mode="session_v1")


def test_a_gradient_override_around_the_call():
    with harness.session_graph(False) as graph:
        override = graph.gradient_override_map({"Tanh": "TfnpuTestHalved"})
        with override, choices() as lines:
            npu_dynamic_rnn(plain_rnn(), sequence(), dtype=tf.float32)
    assert lines == ["engine loop: the call is inside a gradient_override_map"]


def first_call_only(first, later=lambda cell, h: h):
    def change(cell, h):
        is_first, cell.started = not hasattr(cell, "started"), True
        return (first if is_first else later)(cell, h)

    return change


FIRST_CALLS = {
    "other_constant": (rnn(first_call_only(lambda c, h: h * 0.5, lambda c, h: h * 0.9)), None),
    "other_weight": (
        rnn(
            first_call_only(
                lambda c, h: h * row(c, "a") + 0 * row(c, "b"),
                lambda c, h: h * row(c, "b") + 0 * row(c, "a"),
            )
        ),
        None,
    ),
    "weight_read_later": (
        rnn(first_call_only(lambda c, h: (row(c, "a"), h)[1], lambda c, h: h * row(c, "a"))),
        None,
    ),
    "weight_made_later": (
        rnn(first_call_only(lambda c, h: h, lambda c, h: h * row(c, "a"))),
        "makes the variable",
    ),
    "custom_gradient": (rnn(first_call_only(lambda c, h: reversed_gradient(h))), None),
}


@cases(FIRST_CALLS)
@default_on("keras3")
def test_a_first_call_that_differs(make_cell, cause):
    assert_auto_like_the_loop(make_cell, cause, lengths=LENGTHS)


@pytest.mark.parametrize("mode", ["session_v1", pytest.param("function", marks=harness.needs_tf2)])
def test_a_first_call_that_sets_a_variable(mode):
    """As an initialization from the first batch does. Its ops are otherwise the second call's."""

    def first(cell, h):
        h = h * cell.scale
        if mode == "function":
            cell.scale.assign(0.5)
            return tf.identity(h)
        with tf.control_dependencies([h]), tf.control_dependencies([cell.scale.assign(0.5)]):
            return tf.identity(h)

    def run(engine):
        def make_model():
            scale = v1.Variable(1.0, use_resource=True)
            change = first_call_only(first, lambda cell, h: tf.identity(h * cell.scale))
            cell = simple(lambda cell, x, h: change(cell, x + h), scale=scale)
            return lambda x: npu_dynamic_rnn(cell, x, x[0], engine=engine)[0][
                0 if mode == "function" else 1 :
            ]

        return harness.prepare(mode, make_model, [sequence()])

    ours, loops = run("auto"), run("loop")
    for _ in range(1 if mode == "function" else 2):
        results = ours(sequence()), loops(sequence())
    harness.assert_close(*results)


def bare(value):
    return v1.placeholder_with_default(np.float32(value), None)


def with_bare(change, value):
    def make_cell():
        return rnn(change, given=bare(value))()

    return make_cell


def restored(h):
    h.set_shape([None, UNITS])
    return h


UNKNOWN_SHAPES = {
    "scalar": (with_bare(lambda c, h: restored(h * c.given), 0.5), None),
    "row": (with_bare(lambda c, h: restored(h * c.given), np.arange(UNITS) / 5), None),
    "column": (with_bare(lambda c, h: restored(h * c.given), np.arange(BATCH)[:, None] / 5), None),
    "shape_of_the_product": (
        with_bare(lambda c, h: restored(h + tf.ones_like(h * c.given)), 0.5),
        None,
    ),
    "matrix": (with_bare(lambda c, h: restored(h @ c.given), np.eye(UNITS)), "op .*MatMul"),
}


@cases(UNKNOWN_SHAPES)
@default_on("keras3")
def test_placeholders_of_unknown_shape(make_cell, cause):
    assert_auto_like_the_loop(make_cell, cause, mode="session_v1", lengths=LENGTHS, unknown_axes=2)


def counting_cell(count):
    def step(cell, x, state):
        h = tf.tanh(cell.dense("dense", tf.concat([x, state[0]], 1)) + tf.sin(state[1]))
        return h, [h, state[1] + 1]

    options = {"make_state": lambda cell: [np.zeros([BATCH, UNITS], np.float32), np.float32(count)]}
    return lambda: Cell(step), options


@pytest.mark.parametrize("count", [0, [0], [[0]], [[0] * UNITS]], ids=str)
@default_on("keras3")
def test_a_state_that_all_rows_share_keeps_its_shape(count):
    make_cell, options = counting_cell(count)
    cause = "of the shape|on the shape"
    assert_auto_like_the_loop(make_cell, cause, mode="session_v1", unknown_axes=2, **options)


@pytest.mark.parametrize("engine", harness.COMPILING_ENGINES)
@default_on("tf115")
def test_a_batch_size_that_only_the_first_state_knows(engine):
    with harness.session_graph(False):
        x = v1.placeholder(tf.float32, [STEPS, None, DEPTH])
        outputs, state = npu_dynamic_rnn(plain_rnn(), x, tf.zeros([BATCH, UNITS]), engine=engine)
    assert outputs.shape.as_list() == [STEPS, BATCH, UNITS]
    assert state.shape.as_list() == [BATCH, UNITS]


def test_a_first_state_of_one_row():
    def make_cell():
        return simple(lambda c, x, h: tf.tanh(c.dense("x", x) + c.dense("h", h)))

    state = harness.random_arrays((1, UNITS))[0]
    assert_auto_like_the_loop(make_cell, make_state=lambda cell: state)


@pytest.mark.parametrize("engine", harness.COMPILING_ENGINES)
@default_on("keras3")
def test_a_cell_with_no_state(engine):
    def make_cell():
        return Cell(lambda cell, x, state: (tf.tanh(cell.dense("dense", x)), state), ())

    ours, loops = (results_of(make_cell, e, lengths=(1, 6, 0, 3)) for e in (engine, "loop"))
    harness.assert_close(ours, loops)


@default_on("keras3")
def test_float64():
    def make_cell():
        w = tf.constant(harness.random_arrays((DEPTH + UNITS, UNITS), dtype=np.float64)[0])
        return simple(lambda c, x, h: tf.tanh(tf.concat([x, h], 1) @ w * 0.1 + 1 / 3), watched=[w])

    assert_auto_like_the_loop(make_cell, None, 1e-7, inputs=sequence(dtype=np.float64))


def test_a_float16_gradient_that_overflows_only_as_a_sum_over_the_steps():
    def step(cell, x, h):
        return x * tf.cast(cell.weight("w", DEPTH), tf.float16), h

    def make_model():
        cell = Cell(step, DEPTH)

        def model(x):
            def compute():
                return npu_dynamic_rnn(cell, x, x[0], engine="fused")[0]

            def loss_of(outputs):
                return tf.reduce_sum(tf.cast(outputs, tf.float32))

            return harness.gradients_of(compute, loss_of, [], lambda: cell.trainable_variables)[1]

        return model

    x = np.full([STEPS, BATCH, DEPTH], 4096, np.float16)
    harness.assert_close(
        harness.evaluate(QUICK_MODE, make_model, [x]), np.full(DEPTH, 4096 * STEPS * BATCH)
    )


@default_on("keras3")
def test_tensors_as_weights():
    """Small eager tensors become constants in a graph, and large ones placeholders."""

    def make_cell():
        shapes = [(DEPTH + UNITS, 40), (40, UNITS), (UNITS,), (1,)]
        a, b, bias, scale = map(tf.constant, harness.random_arrays(*shapes))
        scale = scale[0]

        def update(cell, x, h):
            return tf.tanh(tf.sin(tf.concat([x, h], 1) @ a) @ b * scale / 4 + bias)

        return simple(update, watched=[a, b, bias, scale])

    assert_auto_like_the_loop(make_cell, lengths=LENGTHS)


@default_on("keras3")
def test_a_weight_from_a_chain_of_ops_that_is_deeper_than_python_can_recurse():
    def negate_often(cell, h):
        weight = cell.weight("w", UNITS)
        for _ in range(sys.getrecursionlimit() + 1 | 1):
            weight = -weight
        return h * weight

    x = sequence()[:2]
    ours = results_of(rnn(negate_often), "fused", inputs=x)
    harness.assert_close(
        ours, results_of(rnn(lambda c, h: h * -c.weight("w", UNITS)), "loop", inputs=x)
    )


@pytest.mark.parametrize("options", [{}, {"collections": []}], ids=["trainable", "unlisted"])
@default_on("tf115")
def test_a_switch_that_is_a_variable(options):
    with harness.session_graph(False), v1.Session() as session:
        switch, x = v1.Variable(True, **options), tf.constant(sequence())
        cell = simple(lambda cell, x, h: where(switch, tf.tanh(x + h), -x))
        ours, loops = (
            harness.with_gradients(lambda e=e: npu_dynamic_rnn(cell, x, x[0], engine=e), [x])
            for e in ("fused", "loop")
        )
        for value in (True, False):
            session.run(switch.assign(value))
            harness.assert_close(*session.run([ours, loops]))


def test_weights_that_the_step_does_not_train_get_no_gradient():
    cell = rnn(lambda c, h: (row(c, "unused"), h * tf.stop_gradient(row(c, "stopped")))[1])()
    with harness.session_graph(False):
        outputs, _ = npu_dynamic_rnn(cell, sequence(), dtype=tf.float32, engine="fused")
        gradients = tf.gradients(outputs, [cell.made[n] for n in ("unused", "stopped", "dense")])
    assert [gradient is None for gradient in gradients] == [True, True, False]


DRAWS = {
    "scalar": (lambda h: tf.random.uniform([]), (False, False)),
    "row": (lambda h: tf.random.normal([UNITS]), (False, True)),
    "column": (lambda h: tf.random.truncated_normal([BATCH, 1]), (True, False)),
    "matrix": (lambda h: tf.random.uniform(tf.shape(h)), (True, True)),
}


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.parametrize("mode", sorted({QUICK_MODE, "session_v1"}))
@default_on("keras3")
def test_a_random_op_draws_anew_at_each_step_and_in_each_direction(name, mode):
    draw, differs = DRAWS[name]

    def make_model():
        v1.set_random_seed(5)
        cell = simple(lambda cell, x, h: h * 0 + draw(h))
        return lambda x: npu_bidirectional_dynamic_rnn(
            cell, cell, x, dtype=tf.float32, engine="fused"
        )[0]

    try:
        outputs, again = (harness.evaluate(mode, make_model, [sequence()]) for _ in range(2))
    finally:
        v1.set_random_seed(None)
    np.testing.assert_array_equal(outputs, again)
    assert len(np.unique(outputs[:, 0, [0, UNITS]])) == 2 * STEPS
    assert tuple(bool(np.diff(outputs[..., :UNITS], axis=n).any()) for n in (1, 2)) == differs


def test_an_op_with_a_seed_of_its_own_repeats_its_draws_in_a_new_graph():
    def make_model():
        cell = simple(lambda cell, x, h: tf.random.uniform(tf.shape(h), seed=0))
        return lambda x: npu_dynamic_rnn(cell, x, dtype=tf.float32, engine="fused")[0]

    outputs, again = (harness.evaluate("session_v1", make_model, [sequence()]) for _ in range(2))
    np.testing.assert_array_equal(outputs, again)
    assert len(np.unique(outputs[:, 0, 0])) == STEPS


@harness.needs_tf2
def test_a_variable_that_a_function_assigns_around_the_call():
    cell = plain_rnn()
    npu_dynamic_rnn(cell, sequence(), dtype=tf.float32, engine="loop")
    bias = cell.made["dense bias"]

    @tf.function(autograph=False)
    def run(engine):
        results = []
        for value in (0.3, -0.4):
            bias.assign(tf.fill([UNITS], value))
            results.append(npu_dynamic_rnn(cell, sequence(), dtype=tf.float32, engine=engine))
        bias.assign(tf.zeros([UNITS]))
        return results

    harness.assert_close(run("fused"), run("loop"))
