"""The loops against TensorFlow's own `static_rnn`, with TF1, Keras and home-made cells."""

import functools

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import independent_of_keras, not_default_on
from tfnpu import CudnnCompatibleGRUCell, npu_rnn
from tfnpu._src import compat
from tfnpu.npu_rnn import npu_bidirectional_dynamic_rnn, npu_dynamic_rnn

from .. import harness
from ..harness import v1

keras = compat.keras
STEPS, BATCH, DEPTH, UNITS = 5, 4, 3, 6
LENGTHS = [2, 4, 0, 1]
(X,) = harness.random_arrays((STEPS, BATCH, DEPTH))

general_engines = pytest.mark.parametrize("engine", harness.GENERAL_ENGINES)


class PlainCell:
    """No Keras: nested inputs, outputs and state, a scalar step count, a wrong `output_size`."""

    def __init__(self, output_size=(DEPTH, DEPTH)):
        self.state_size, self.output_size = (DEPTH, tf.TensorShape([])), output_size

    def zero_state(self, batch_size, dtype):
        return tf.ones([batch_size, DEPTH], dtype), tf.zeros([], dtype)

    def __call__(self, inputs, state):
        (event, gap), (level, count) = inputs, state
        # The mean mixes the rows, so the padding's values matter.
        level = tf.tanh(level * gap + event - tf.reduce_mean(event) + 0.1 * count)
        return (level, 2 * level), (level, count + 1)


def tf1_cells():
    cells = v1.nn.rnn_cell
    ours = CudnnCompatibleGRUCell
    return {
        "lstm": lambda: cells.LSTMCell(7, num_proj=UNITS, use_peepholes=True),
        "ours": lambda: ours(UNITS),
        "stack_of_ours": lambda: cells.MultiRNNCell([ours(7), ours(UNITS)]),
        "wrapped": lambda: cells.MultiRNNCell(
            [
                cells.DropoutWrapper(cells.BasicLSTMCell(UNITS), 1.0),
                cells.ResidualWrapper(ours(UNITS)),
            ]
        ),
    }


def in_new_graph(build, control_flow_v2=False):
    """Variable names, results and gradients, with each variable set from its name."""
    with harness.session_graph(control_flow_v2):
        x = tf.constant(X)
        fetches = harness.with_gradients(lambda: build(x), [x], v1.trainable_variables)
        with v1.Session() as session:
            for variable in v1.global_variables():
                seed = sum(variable.name.encode())
                variable.load(
                    harness.random_arrays(variable.shape.as_list(), seed=seed)[0], session
                )
            return [variable.name for variable in v1.global_variables()], session.run(fetches)


reference_of = functools.lru_cache(maxsize=None)(in_new_graph)


def assert_same_graph_results(unrolled, looped, control_flow_v2=False):
    expected_names, expected = reference_of(unrolled)
    names, actual = in_new_graph(looped, control_flow_v2)
    assert names == expected_names
    tf.nest.assert_same_structure(actual, expected)
    harness.assert_close(actual, expected)


def stacked(results):
    return (npu_rnn.stack_steps(results[0]), *results[1:])


@functools.lru_cache(maxsize=None)
def static_rnn_of(name):
    """One function for each cell, so that `reference_of` runs it once for all engines."""
    make = tf1_cells()[name]
    return lambda x: stacked(v1.nn.static_rnn(make(), tf.unstack(x), None, tf.float32, LENGTHS))


@harness.needs_tf1_cells
@pytest.mark.parametrize("name", ["lstm", "ours", "stack_of_ours", "wrapped"])
@pytest.mark.parametrize(
    ("engine", "control_flow_v2"),
    [
        ("auto", False),
        ("loop", True),
        pytest.param("unroll", False, marks=not_default_on("tf_keras", "tf26")),
    ],
)
def test_tf1_cells_match_static_rnn(name, engine, control_flow_v2):
    make = tf1_cells()[name]
    assert_same_graph_results(
        static_rnn_of(name),
        lambda x: npu_dynamic_rnn(make(), x, None, tf.float32, LENGTHS, engine=engine),
        control_flow_v2,
    )


@harness.needs_tf1_cells
@pytest.mark.parametrize(("lengths", "scope"), [(None, None), (LENGTHS, "tagger")])
def test_bidirectional_matches_static_bidirectional_rnn(lengths, scope):
    def arguments(inputs):
        cells = tf1_cells()
        return cells["lstm"](), cells["ours"](), inputs, None, None, tf.float32, lengths, scope

    assert_same_graph_results(
        lambda x: stacked(v1.nn.static_bidirectional_rnn(*arguments(tf.unstack(x)))),
        lambda x: npu_bidirectional_dynamic_rnn(*arguments(x)),
    )


@harness.needs_tf1_cells
def test_reuse_in_a_variable_scope_shares_the_weights():
    def twice(rnn, x):
        with v1.variable_scope("twin") as scope:
            _, first = rnn(CudnnCompatibleGRUCell(UNITS), x, dtype=tf.float32)
            assert not scope.reuse
            scope.reuse_variables()
            return first, rnn(CudnnCompatibleGRUCell(UNITS), x[::-1], dtype=tf.float32)[1]

    assert_same_graph_results(
        lambda x: twice(v1.nn.static_rnn, tf.unstack(x)), lambda x: twice(npu_dynamic_rnn, x)
    )


@harness.needs_tf1_cells
def test_plain_tuple_as_lstm_state():
    def arguments(inputs):
        state = tuple(map(tf.constant, harness.random_arrays((BATCH, UNITS), (BATCH, UNITS))))
        return v1.nn.rnn_cell.BasicLSTMCell(UNITS), inputs, state

    assert_same_graph_results(
        lambda x: stacked(v1.nn.static_rnn(*arguments(tf.unstack(x)))),
        lambda x: npu_dynamic_rnn(*arguments(x)),
    )


@general_engines
@pytest.mark.parametrize(("lengths", "output_size"), [(LENGTHS, (DEPTH, DEPTH)), (None, 99)])
@independent_of_keras
def test_nests_scalar_state_and_wrong_output_size(engine, lengths, output_size):
    cell, options = PlainCell(output_size), {"dtype": tf.float32, "sequence_length": lengths}
    assert_same_graph_results(
        lambda x: stacked(v1.nn.static_rnn(cell, npu_rnn.unstack_steps((x, x * x)), **options)),
        lambda x: npu_dynamic_rnn(cell, (x, x * x), engine=engine, **options),
    )


@pytest.mark.skipif(not compat.TENSORFLOW_1, reason="needs tf.contrib")
def test_a_cell_that_never_calls_its_base_constructor():
    def arguments(inputs):
        return tf.contrib.rnn.HighwayWrapper(v1.nn.rnn_cell.GRUCell(DEPTH)), inputs, None, "float32"

    assert_same_graph_results(
        lambda x: stacked(v1.nn.static_rnn(*arguments(tf.unstack(x)))),
        lambda x: npu_dynamic_rnn(*arguments(x)),
    )


@independent_of_keras
def test_steps_that_are_vectors_of_ids():
    class EmbeddingCell:
        state_size = output_size = DEPTH

        def zero_state(self, batch_size, dtype):
            return tf.zeros([batch_size, DEPTH], dtype)

        def __call__(self, ids, state):
            table = v1.get_variable("table", [9, DEPTH])
            state = tf.tanh(state + tf.gather(table, ids))
            return state, state

    ids = np.random.RandomState(0).randint(9, size=(STEPS, BATCH))
    assert_same_graph_results(
        lambda x: stacked(v1.nn.static_rnn(EmbeddingCell(), tf.unstack(ids), x[0], None, LENGTHS)),
        lambda x: npu_dynamic_rnn(EmbeddingCell(), ids, x[0], None, LENGTHS),
    )


KERAS_CELLS = {
    "gru": lambda: keras.layers.GRUCell(UNITS, bias_initializer="glorot_normal"),
    "lstm": lambda: keras.layers.LSTMCell(UNITS, bias_initializer="glorot_normal"),
    "stack": lambda: keras.layers.StackedRNNCells(
        [keras.layers.LSTMCell(7), CudnnCompatibleGRUCell(UNITS)]
    ),
    "stack_of_one": lambda: keras.layers.StackedRNNCells([CudnnCompatibleGRUCell(UNITS)]),
}


@pytest.mark.parametrize(
    ("name", "mode"),
    [(name, harness.USUAL_MODE) for name in KERAS_CELLS]
    + [
        pytest.param("lstm", mode, marks=[independent_of_keras] if mode == "jit" else [])
        for mode in harness.MODES
        if mode != harness.USUAL_MODE
    ],
)
def test_keras_cells_match_the_keras_rnn_layer(name, mode):
    def make_model():
        cell = KERAS_CELLS[name]()
        layer = keras.layers.RNN(cell, return_sequences=True, return_state=True)

        def both(x):
            ours = harness.with_gradients(
                lambda: npu_dynamic_rnn(cell, x, dtype=tf.float32, time_major=False),
                [x],
                lambda: cell.trainable_weights,
            )
            return ours, harness.with_gradients(
                lambda: layer(x), [x], lambda: cell.trainable_weights
            )

        return both

    harness.assert_close(*harness.evaluate(mode, make_model, [X]))


def test_a_keras_cell_with_one_state_returns_it_bare():
    _, state = npu_dynamic_rnn(keras.layers.GRUCell(UNITS), X, dtype=tf.float32)
    assert state.shape.as_list() == [BATCH, UNITS]


@general_engines
def test_keras_dropout_keeps_one_mask_for_a_call_and_only_in_training(engine):
    def make_model():
        cell = keras.layers.SimpleRNNCell(
            40, None, kernel_initializer="identity", recurrent_initializer="zeros", dropout=0.5
        )
        stack = keras.layers.StackedRNNCells([cell])
        return lambda x: [
            npu_dynamic_rnn(stack, x, dtype=tf.float32, training=training, engine=engine)[0]
            for training in (True, True, False)
        ]

    ones = np.ones((STEPS, BATCH, 40), np.float32)
    first, second, inference = harness.evaluate(harness.USUAL_MODE, make_model, [ones])
    assert set(np.unique(first)) == {0, 2}
    assert (first == first[0]).all()
    assert (first != second).any()
    np.testing.assert_array_equal(inference, ones)


@independent_of_keras
def test_a_tensor_array_in_the_state_records_every_step():
    class HistoryCell:
        state_size = (DEPTH, ())

        def __call__(self, inputs, state):
            time, history = state
            return inputs, (time + 1, history.write(time, inputs))

    def model(x):
        state = tf.constant(0), tf.TensorArray(tf.float32, 0, dynamic_size=True)
        return npu_dynamic_rnn(HistoryCell(), x, state, None, LENGTHS)[1][1].stack()

    history = harness.evaluate(harness.USUAL_MODE, lambda: model, [X])
    np.testing.assert_array_equal(history, X[: max(LENGTHS)])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64", "float16", "float64"])
@independent_of_keras
def test_lengths_of_any_numeric_dtype(dtype):
    def model(x):
        outputs, _ = npu_dynamic_rnn(PlainCell(), (x, x), None, "float32", np.array(LENGTHS, dtype))
        return outputs[0]

    outputs = harness.evaluate(harness.USUAL_MODE, lambda: model, [X])
    assert list(outputs.any(axis=2).sum(axis=0)) == LENGTHS


@pytest.mark.parametrize(
    "lengths",
    [
        np.array([2.9, np.inf, -np.inf, 1e10], "float32"),
        np.array([2, 2**32 + 1, 3 - 2**32, 2**31], "int64"),
        np.array([2, 2**63, 0, 2**32], "uint64"),
    ],
    ids=lambda lengths: lengths.dtype.name,
)
@independent_of_keras
def test_lengths_beyond_int32_are_clipped(lengths):
    def model(x):
        return npu_dynamic_rnn(PlainCell(), (x, x), None, "float32", lengths)[0][0]

    outputs = harness.evaluate(harness.USUAL_MODE, lambda: model, [X])
    assert list(outputs.any(axis=2).sum(axis=0)) == [2, STEPS, 0, STEPS]


@pytest.mark.parametrize("engine", ["loop", *harness.COMPILING_ENGINES])
@pytest.mark.parametrize("control_flow_v2", [False, True])
@independent_of_keras
def test_static_shapes_are_kept_and_the_graph_does_not_grow(engine, control_flow_v2):
    def graph_size(steps, batch):
        with harness.session_graph(control_flow_v2) as graph:
            x, lengths = v1.placeholder("float32", [batch, steps, DEPTH]), v1.placeholder("int32")
            cells = CudnnCompatibleGRUCell(UNITS), CudnnCompatibleGRUCell(7)
            outputs, _, state = npu_bidirectional_dynamic_rnn(
                *cells, x, None, None, tf.float32, lengths, time_major=False, engine=engine
            )
            assert outputs.shape.as_list() == [batch, steps, UNITS + 7]
            assert state.shape.as_list() == [batch, 7]
            definition = graph.as_graph_def()
        return len(definition.node) + sum(len(f.node_def) for f in definition.library.function)

    assert graph_size(50, None) == graph_size(500, None)
    graph_size(None, BATCH)


@harness.needs_tf2
def test_two_cells_in_one_function_get_their_own_weights():
    v1.get_variable_scope()  # Opened eagerly, the root scope shares by default from then on.
    cells = [CudnnCompatibleGRUCell(UNITS) for _ in range(2)]
    first, second = tf.function(
        lambda x: [npu_dynamic_rnn(cell, x, dtype=tf.float32, engine="loop")[1] for cell in cells]
    )(tf.constant(X))
    assert np.abs(first - second).max() > 0.01


@harness.needs_tf2
def test_autograph_still_converts_the_cell():
    class BranchingCell(keras.layers.Layer):
        state_size = DEPTH

        def call(self, inputs, states):
            if tf.reduce_sum(inputs) > 0:
                inputs = -inputs
            return inputs, [states[0] + inputs]

    if compat.KERAS_3:
        pytest.skip("Keras 3 does not apply AutoGraph to a layer's call")
    cell = BranchingCell()
    outputs, _ = tf.function(lambda x: npu_dynamic_rnn(cell, x, dtype=tf.float32))(tf.constant(X))
    assert (outputs.numpy().sum(axis=(1, 2)) < 0).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dtype": None}, "`dtype` is needed.*`initial_state`"),
        ({"inputs": X[0, 0]}, r"`inputs` must have the shape \[steps, batch, depth\]"),
        ({"inputs": X[0]}, "`inputs` has the shape.*rank 3"),
        ({"inputs": X[None]}, "`inputs` has the shape.*rank 3"),
        ({"inputs": list(X)}, "stack_steps.*unstack_steps"),
        ({"inputs": list(X), "sequence_length": LENGTHS}, "stack_steps.*unstack_steps"),
        ({"inputs": []}, "`inputs` is empty"),
        ({"inputs": {"a": X, "b": X[1:]}}, "same number of steps"),
        ({"sequence_length": 3}, r"`sequence_length`.*\[4\]"),
        ({"sequence_length": [1] * STEPS}, "`sequence_length`.*time_major=False"),
        ({"sequence_length": [LENGTHS]}, "`sequence_length`"),
        ({"sequence_length": [True] * BATCH}, "`sequence_length` must hold numbers"),
        ({"engine": "fast"}, "`engine` is 'fast'.*auto, loop, unroll"),
    ],
)
@pytest.mark.parametrize("make_cell", [CudnnCompatibleGRUCell, keras.layers.LSTMCell])
def test_errors_name_the_argument_and_the_fix(make_cell, arguments, message):
    with pytest.raises(ValueError, match=message):
        npu_dynamic_rnn(make_cell(UNITS), **{"inputs": X, "dtype": tf.float32, **arguments})


def test_outputs_behind_a_stop_gradient_with_an_unknown_batch():
    def gradients(engine):
        def make_model():
            cell = harness.random_cell(2, 3)
            return lambda x: harness.gradients_of(
                lambda: npu_dynamic_rnn(
                    cell, tf.reshape(x, [5, -1, 2]), None, tf.float32, engine=engine
                ),
                lambda results: tf.reduce_sum(results[1] * tf.stop_gradient(results[0][0])),
                [x],
            )[1]

        arrays = harness.random_arrays((20, 2))
        run = harness.prepare("session_v1", make_model, arrays, unknown_axes=1)
        return [run(*arrays) for _ in range(50)]  # TensorFlow's order of ops varies.

    harness.assert_close(gradients("loop"), gradients("unroll"))


def test_a_class_is_not_a_cell():
    with pytest.raises(TypeError, match="`cell_bw` must be an RNN cell object"):
        npu_bidirectional_dynamic_rnn(PlainCell(), PlainCell, X, dtype=tf.float32)


def test_a_state_that_grows_needs_unroll():
    class GrowingCell:
        state_size = DEPTH

        def __call__(self, inputs, state):
            return inputs, tf.concat([state, inputs], 1)

    with harness.session_graph(control_flow_v2=False):
        of_any_length = v1.placeholder(tf.float32, [None, BATCH, DEPTH])
        with pytest.raises(ValueError, match='engine="unroll"'):
            npu_dynamic_rnn(GrowingCell(), of_any_length, X[0])
        _, state = npu_dynamic_rnn(GrowingCell(), X, X[0])
        assert state.shape.as_list() == [BATCH, (STEPS + 1) * DEPTH]
