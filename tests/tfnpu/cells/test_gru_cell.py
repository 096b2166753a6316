"""The cell against the equations, `keras.layers.GRU` and, on TensorFlow 1.15, the original."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import marked, pairs
from tfnpu import CudnnCompatibleGRUCell
from tfnpu._src import compat

keras, v1 = tf.keras, tf.compat.v1
layers = keras.layers

BATCH, STEPS, DEPTH, UNITS = 2, 4, 3, 5
NAMES = [
    "gates/kernel",
    "gates/bias",
    "candidate/input_projection/kernel",
    "candidate/hidden_projection/kernel",
    "candidate/input_projection/bias",
    "candidate/hidden_projection/bias",
]

needs_scopes = pytest.mark.skipif(compat.KERAS_3, reason="Keras 3 has no variable scopes")
needs_original = pytest.mark.skipif(not compat.TENSORFLOW_1, reason="needs tf.contrib")


@pytest.fixture(autouse=True)
def fresh_graph():
    yield
    if compat.TENSORFLOW_1:
        keras.backend.clear_session()


def random(*shape, seed=0):
    return np.random.RandomState([seed, *shape]).uniform(-1, 1, shape).astype("float32")


X = random(BATCH, STEPS, DEPTH)
H = random(BATCH, UNITS)


def random_weights(depth=DEPTH, units=UNITS, seed=0):
    shapes = [(depth + units, 2 * units), (2 * units,), (depth, units), (units, units)]
    shapes += [(units,), (units,)]
    return [random(*shape, seed=10 * seed + i) for i, shape in enumerate(shapes)]


def as_keras_gru(weights):
    """Keras orders the gates update, reset, candidate and keeps two rows of biases."""
    gates, gate_bias, input_kernel, state_kernel, input_bias, state_bias = weights
    depth = len(input_kernel)
    gates, gate_bias = (np.roll(w, len(input_bias), axis=-1) for w in (gates, gate_bias))
    return [
        np.hstack([gates[:depth], input_kernel]),
        np.hstack([gates[depth:], state_kernel]),
        np.stack([np.hstack([gate_bias, input_bias]), np.hstack([0 * gate_bias, state_bias])]),
    ]


def by_the_equations(weights, inputs, h):
    """Every state, batch-major."""
    gates, gate_bias, input_kernel, state_kernel, input_bias, state_bias = weights
    states = []
    for x in inputs.swapaxes(0, 1).astype("float64"):
        r, u = np.hsplit(1 / (1 + np.exp(-(np.hstack([x, h]) @ gates + gate_bias))), 2)
        c = np.tanh(x @ input_kernel + input_bias + r * (h @ state_kernel + state_bias))
        h = (1 - u) * c + u * h
        states.append(h)
    return np.stack(states, 1)


def evaluate(tensors):
    if tf.executing_eagerly():
        return tf.nest.map_structure(np.asarray, tensors)
    return v1.keras.backend.get_session().run(tensors)


def assert_close(actual, expected, tolerance=2e-6):
    actual, expected = tf.nest.flatten(actual), tf.nest.flatten(expected)
    assert len(actual) == len(expected)
    for one, other in zip(actual, expected):
        assert one.shape == other.shape
        np.testing.assert_allclose(one, other, rtol=0, atol=tolerance)


def built_cell(**kwargs):
    cell = CudnnCompatibleGRUCell(UNITS, **kwargs)
    dtype = kwargs.get("dtype", "float32")
    cell(tf.constant(X[:, 0].astype(dtype)), tf.constant(H.astype(dtype)))
    return cell


def steps():
    return tf.unstack(tf.constant(X), axis=1)


def ours(units=UNITS, **kwargs):
    return layers.RNN(CudnnCompatibleGRUCell(units), **kwargs)


def keras_gru(units=UNITS, **kwargs):
    return layers.GRU(units, reset_after=True, recurrent_activation="sigmoid", **kwargs)


def model_of(*stack, batch_size=None):
    inputs = outputs = keras.Input((STEPS, DEPTH), batch_size=batch_size)
    for layer in stack:
        outputs = layer(outputs)
    return keras.Model(inputs, outputs)


def twins(make, *weights, **kwargs):
    """The model of the layers `make(rnn)`, with our cell and with Keras's GRU."""
    weights = weights or [random_weights()]
    model, reference = model_of(*make(ours), **kwargs), model_of(*make(keras_gru), **kwargs)
    model.set_weights([w for cell in weights for w in cell])
    reference.set_weights([w for cell in weights for w in as_keras_gru(cell)])
    return model, reference


def run(model, inputs=X):
    return evaluate(model(tf.constant(inputs)))


class TestStep:
    @pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-14)])
    def test_follows_the_equations(self, dtype, tolerance):
        cell = built_cell(dtype=dtype)
        cell.set_weights(random_weights())
        expected = by_the_equations(random_weights(), X, H.astype("float64"))[:, 0]
        result = cell(tf.constant(X[:, 0].astype(dtype)), tf.constant(H.astype(dtype)))
        assert_close(evaluate(result), [expected, expected], tolerance)

    def test_returns_the_state_as_it_came(self):
        cell, x, h = built_cell(), tf.constant(X[:, 0]), tf.constant(H)
        assert tf.is_tensor(cell(x, h)[1])
        assert isinstance(cell(x, [h])[1], list)

    def test_takes_arrays(self):
        cell = built_cell()
        cell.set_weights(random_weights())
        expected = by_the_equations(random_weights(), X, H)[:, 0]
        assert_close(evaluate(cell(X[:, 0], H)[0]), expected)

    def test_sizes(self):
        cell = CudnnCompatibleGRUCell(np.int64(UNITS))
        assert (cell.state_size, cell.output_size) == (UNITS, UNITS)

    def test_start_values(self):
        weights = built_cell().get_weights()
        assert [w.shape for w in weights] == [w.shape for w in random_weights()]
        assert_close([weights[1], *weights[4:]], [np.ones(2 * UNITS), *np.zeros([2, UNITS])], 0)
        for kernel in (weights[0], weights[2], weights[3]):
            glorot_limit = np.sqrt(6 / sum(kernel.shape))
            assert 0.3 * glorot_limit < np.abs(kernel).max() <= glorot_limit

    @pytest.mark.parametrize(
        "initializer", [keras.initializers.Constant(0.25), v1.constant_initializer(0.25)]
    )
    def test_kernel_initializer_is_for_the_kernels_only(self, initializer):
        weights = built_cell(kernel_initializer=initializer).get_weights()
        assert [w.mean() for w in weights] == [0.25, 1, 0.25, 0.25, 0, 0]

    @pytest.mark.parametrize("units", [0, -1, 2.5, "4", None, True, float("inf")])
    def test_refuses_bad_num_units(self, units):
        with pytest.raises(ValueError, match="`num_units` must be a whole number"):
            CudnnCompatibleGRUCell(units)

    def test_refuses_a_whole_sequence(self):
        with pytest.raises(ValueError, match=r"shape \[batch, depth\]"):
            CudnnCompatibleGRUCell(UNITS)(tf.constant(X), tf.constant(H))

    def test_refuses_another_depth(self):
        with pytest.raises(ValueError, match=r"built for inputs of shape \[batch, 3\]"):
            built_cell()(tf.ones([BATCH, 7]), tf.constant(H))

    @pytest.mark.parametrize("shapes", [[(BATCH, 7)], [(UNITS,)], [H.shape, H.shape]])
    def test_refuses_a_wrong_state(self, shapes):
        with pytest.raises(ValueError, match=r"`state` must be one tensor of shape \[batch, 5\]"):
            built_cell()(tf.constant(X[:, 0]), [tf.ones(shape) for shape in shapes])

    def test_in_static_rnn(self):
        cell = built_cell()
        cell.set_weights(random_weights())
        outputs, state = v1.nn.static_rnn(cell, steps(), tf.constant(H), sequence_length=[3, 0])
        expected = by_the_equations(random_weights(), X, H)
        expected[0, 3:] = expected[1] = 0
        result = evaluate([tf.stack(outputs, 1), state])
        assert_close(result, [expected, np.stack([expected[0, 2], H[1]])])

    def test_static_rnn_builds_it_and_starts_from_zeros(self):
        cell = CudnnCompatibleGRUCell(UNITS)
        _, state = v1.nn.static_rnn(cell, steps(), dtype=tf.float32)
        assert_close(evaluate(state), by_the_equations(cell.get_weights(), X, 0 * H)[:, -1])


class TestZeroState:
    @pytest.mark.parametrize("size", [2, 2.0, np.int64(2), np.float32(2)], ids=repr)
    @pytest.mark.parametrize("wrap", [lambda size: size, tf.constant], ids=["number", "tensor"])
    def test_batch_size(self, size, wrap):
        cell = CudnnCompatibleGRUCell(UNITS)
        for state in (
            cell.zero_state(wrap(size), tf.float64),
            cell.get_initial_state(batch_size=wrap(size), dtype=tf.float64),
        ):
            assert (state.shape.as_list(), state.dtype) == ([2, UNITS], tf.float64)
            assert not evaluate(state).any()

    def test_batch_size_known_only_at_run_time(self):
        with tf.Graph().as_default(), v1.Session() as session:
            x = v1.placeholder(tf.float32, [None, DEPTH])
            state = CudnnCompatibleGRUCell(UNITS).get_initial_state(x)
            assert state.shape.as_list() == [None, UNITS]
            assert_close(session.run(state, {x: X[:, 0]}), 0 * H)

    @pytest.mark.parametrize("size", [-1, 2.5, None])
    def test_refuses_bad_batch_size(self, size):
        with pytest.raises(ValueError, match="`batch_size`"):
            CudnnCompatibleGRUCell(UNITS).get_initial_state(batch_size=size)


@pytest.mark.skipif(not compat.KERAS_3, reason="Keras 2 has variable scopes")
def test_keras_3_refuses_reuse():
    with pytest.raises(ValueError, match="same cell object"):
        CudnnCompatibleGRUCell(UNITS, reuse=True)


def variable_names():
    return [variable.op.name for variable in v1.trainable_variables()]


def unrolled(cell, **kwargs):
    return v1.nn.static_rnn(cell, steps(), dtype=tf.float32, **kwargs)


@needs_scopes
class TestVariableScopes:
    @pytest.fixture(autouse=True)
    def graph(self):
        with tf.Graph().as_default():
            yield

    def test_every_cell_has_the_default_name(self):
        for scope in ("a", "b"):
            unrolled(CudnnCompatibleGRUCell(UNITS), scope=scope)
        assert variable_names() == [
            f"{scope}/cudnn_compatible_gru_cell/{name}" for scope in "ab" for name in NAMES
        ]

    def test_scope_argument(self):
        CudnnCompatibleGRUCell(UNITS)(steps()[0], tf.constant(H), scope="step")
        assert variable_names() == [f"step/{name}" for name in NAMES]

    @pytest.mark.parametrize("reuse", [True, v1.AUTO_REUSE])
    @pytest.mark.parametrize("on_cell", [True, False])
    def test_reuse(self, reuse, on_cell):
        first = CudnnCompatibleGRUCell(UNITS)
        second = CudnnCompatibleGRUCell(UNITS, reuse=reuse if on_cell else None)
        unrolled(first)
        with v1.variable_scope(v1.get_variable_scope(), reuse=None if on_cell else reuse):
            unrolled(second)
        assert len(variable_names()) == 6
        assert list(map(id, second.weights)) == list(map(id, first.weights))

    def test_reuse_needs_something_to_reuse(self):
        with pytest.raises(ValueError, match="does not exist"):
            unrolled(CudnnCompatibleGRUCell(UNITS, reuse=True))

    def test_takes_the_initializer_of_the_scope(self):
        with v1.variable_scope("model", initializer=v1.constant_initializer(0.25)):
            unrolled(CudnnCompatibleGRUCell(UNITS))
        with v1.Session() as session:
            session.run(v1.global_variables_initializer())
            weights = session.run(v1.trainable_variables())
        assert [w.mean() for w in weights] == [0.25, 1, 0.25, 0.25, 0, 0]

    def test_in_wrappers(self):
        _, (state, _) = wrapped(CudnnCompatibleGRUCell)
        prefix = "rnn/multi_rnn_cell/cell_{}/cudnn_compatible_gru_cell/{}"
        assert variable_names() == [prefix.format(i, name) for i in (0, 1) for name in NAMES]
        with v1.Session() as session:
            session.run(v1.global_variables_initializer())
            state, weights = session.run([state, v1.trainable_variables()[:6]])
        assert_close(state, by_the_equations(weights, X, 0 * H)[:, -1])


def plain(cell_class):
    return v1.nn.static_rnn(cell_class(UNITS), steps(), tf.constant(H), sequence_length=[3, 0])


def wrapped(cell_class):
    dropout = v1.nn.rnn_cell.DropoutWrapper(cell_class(UNITS), output_keep_prob=0.5, seed=1)
    return unrolled(v1.nn.rnn_cell.MultiRNNCell([dropout, cell_class(6)]))


def bidirectional(cell_class):
    cells = cell_class(UNITS), cell_class(6)
    return v1.nn.bidirectional_dynamic_rnn(*cells, tf.constant(X), [3, 1], dtype=tf.float32)


def shared(cell_class):
    with v1.variable_scope("model", initializer=v1.random_normal_initializer(seed=1)):
        cell = cell_class(UNITS)
        return unrolled(cell), unrolled(cell, scope="other"), unrolled(cell_class(UNITS, True))


def partitioned(cell_class):
    with v1.variable_scope("model", partitioner=v1.fixed_size_partitioner(2)):
        return plain(cell_class)


@needs_original
class TestAgainstTheOriginal:
    @pytest.fixture
    def classes(self):
        return [tf.contrib.cudnn_rnn.CudnnCompatibleGRUCell, CudnnCompatibleGRUCell]

    # One direction already proves that the names are equal.
    @pytest.mark.parametrize(
        ("program", "order"),
        pairs(
            marked([plain, wrapped, bidirectional, shared, partitioned]),
            marked([1, -1]),
            thorough_pairs=[(wrapped, -1), (bidirectional, -1), (shared, -1)],
        ),
        ids={1: "from the original", -1: "to the original"}.get,
    )
    def test_checkpoint_gives_the_same_values_and_gradients(
        self, classes, program, order, tmp_path
    ):
        path, names, results = str(tmp_path / "model"), [], []
        for cell_class in classes[::order]:
            with tf.Graph().as_default(), v1.Session() as session:
                outputs, variables = tf.nest.flatten(program(cell_class)), v1.global_variables()
                if results:
                    v1.train.Saver().restore(session, path)
                else:
                    for seed, variable in enumerate(variables):
                        variable.load(random(*variable.shape.as_list(), seed=seed), session)
                    v1.train.Saver().save(session, path, write_meta_graph=False)
                names.append(variable_names())
                results.append(session.run([outputs, tf.gradients(outputs, variables)]))
        assert names[0] == names[1]
        assert_close(*results, 2e-5)

    def test_start_values(self, classes, monkeypatch):
        # With no seed of its own, a random op is seeded by its position in the graph.
        uniform = tf.random.uniform
        monkeypatch.setattr(
            sys.modules[uniform.__module__],
            "random_uniform",
            lambda *args, **kwargs: uniform(*args, **{**kwargs, "seed": 1}),
        )
        results = []
        for cell_class in classes:
            with tf.Graph().as_default(), v1.Session() as session:
                plain(cell_class)
                session.run(v1.global_variables_initializer())
                results.append(session.run(v1.global_variables()))
        assert_close(*results, 0)


class TestInKeras:
    def test_rnn_with_an_initial_state(self):
        results = []
        for rnn, convert in ((ours, list), (keras_gru, as_keras_gru)):
            inputs, state = keras.Input((None, DEPTH)), keras.Input((UNITS,))
            layer = rnn(return_sequences=True, return_state=True)
            model = keras.Model([inputs, state], layer(inputs, initial_state=[state]))
            model.set_weights(convert(random_weights()))
            results.append(evaluate(model([tf.constant(X), tf.constant(H)])))
        assert_close(*results)

    def test_bidirectional_with_a_mask(self):
        model, reference = twins(
            lambda rnn: [layers.Masking(), layers.Bidirectional(rnn(return_sequences=True))],
            random_weights(),
            random_weights(seed=1),
        )
        padded = X * np.float32([[1, 0, 1, 1], [1, 1, 0, 0]])[..., None]
        assert_close(run(model, padded), run(reference, padded))

    def test_stacked_cells(self):
        first, second = random_weights(), random_weights(UNITS, 6)
        cells = layers.StackedRNNCells([CudnnCompatibleGRUCell(UNITS), CudnnCompatibleGRUCell(6)])
        model = model_of(layers.RNN(cells, return_sequences=True))
        model.set_weights(first + second)
        hidden = by_the_equations(first, X, 0 * H)
        assert_close(run(model), by_the_equations(second, hidden, np.zeros([BATCH, 6])))

    def test_stateful(self):
        layer = ours(stateful=True)
        model = model_of(layer, batch_size=BATCH)
        model.set_weights(random_weights())
        expected = by_the_equations(random_weights(), np.hstack([X, X]), 0 * H)
        results = [np.array(model.predict_on_batch(X)) for _ in range(2)]
        layer.reset_states()
        results.append(np.array(model.predict_on_batch(X)))
        assert_close(results, [expected[:, STEPS - 1], expected[:, -1], expected[:, STEPS - 1]])

    def test_fit_takes_the_step_that_keras_takes(self):
        models = twins(lambda rnn: [rnn()])
        for model in models:
            model.compile(optimizer=keras.optimizers.SGD(0.5), loss="mse")
            model.fit(X, H, verbose=0)
        actual, expected = as_keras_gru(models[0].get_weights()), models[1].get_weights()
        assert_close(actual[:2], expected[:2])
        # Keras has two biases for each gate, which both take the step of our one.
        assert_close(actual[2][0], expected[2][0])
        assert_close(actual[2][1, -UNITS:], expected[2][1, -UNITS:])

    def test_frozen(self):
        cell = built_cell(trainable=False)
        assert (len(cell.trainable_weights), len(cell.non_trainable_weights)) == (0, 6)

    @pytest.mark.skipif(compat.TENSORFLOW_1, reason="TensorFlow 1.15 has no mixed_float16 policy")
    @pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
    def test_mixed_precision(self, dtype):
        keras.mixed_precision.set_global_policy(f"mixed_{dtype}")
        try:
            model = model_of(ours())
        finally:
            keras.mixed_precision.set_global_policy("float32")
        copy = keras.models.clone_model(model)
        expected = by_the_equations(random_weights(), X, 0 * H)[:, -1]
        for each in (model, copy):
            each.set_weights(random_weights())
            with tf.GradientTape() as tape:
                output = each(tf.constant(X))
            assert output.dtype == dtype
            assert_close(output.numpy().astype("float32"), expected, 0.03)
            gradients = tape.gradient(output, each.trainable_weights)
            assert [gradient.dtype for gradient in gradients] == [tf.float32] * 6

    @pytest.mark.skipif(compat.TENSORFLOW_1, reason="TensorFlow 1.15 has no mixed_float16 policy")
    def test_mixed_precision_takes_a_float32_state(self):
        cell = CudnnCompatibleGRUCell(UNITS, dtype="mixed_float16")
        output, state = cell(tf.constant(X[:, 0]), tf.constant(H))
        assert output.dtype == state.dtype == tf.float16

    @pytest.mark.parametrize(
        "initializer",
        [
            "ones",
            keras.initializers.Constant(1.0),
            v1.constant_initializer(1.0),
            v1.random_uniform_initializer(1.0, 1.0),
        ],
    )
    def test_config_keeps_the_initializer(self, initializer):
        cell = CudnnCompatibleGRUCell(UNITS, kernel_initializer=initializer, name="encoder")
        copy = CudnnCompatibleGRUCell.from_config(cell.get_config())
        copy(tf.constant(X[:, 0]), tf.constant(H))
        assert copy.name == "encoder"
        assert [w.mean() for w in copy.get_weights()] == [1, 1, 1, 1, 0, 0]

    def test_two_cells_in_one_layer_survive_an_h5_file(self, tmp_path):
        # The format keys a layer's weights by name, and all our cells use the same names.
        cells = [CudnnCompatibleGRUCell(UNITS), CudnnCompatibleGRUCell(6)]
        stack = layers.RNN(cells, return_sequences=True)
        model = model_of(stack, layers.Bidirectional(ours()))
        weights = [random(*w.shape, seed=i) for i, w in enumerate(model.get_weights())]
        model.set_weights(weights)
        model.save(str(tmp_path / "model.h5"))
        loaded = keras.models.load_model(str(tmp_path / "model.h5"), compile=False)
        assert_close(loaded.get_weights(), weights, 0)


LOAD = """
import sys
import numpy as np
import tensorflow as tf
import tfnpu

for path in sys.argv[2:]:
    x = np.load(sys.argv[1])
    if path.endswith("exported"):
        model = tf.saved_model.load(path)
        y = model.serve(x)
    else:
        model = tf.keras.models.load_model(path, compile=False)
        assert type(model.layers[-1].cell) is tfnpu.CudnnCompatibleGRUCell, path
        y = model.predict_on_batch(x)
    np.save(path + ".npy", y)
"""


def test_every_saved_format_loads_in_a_new_process(tmp_path):
    cell = CudnnCompatibleGRUCell(UNITS, kernel_initializer=v1.random_uniform_initializer())
    model = model_of(layers.RNN(cell))
    model.set_weights(random_weights())
    expected = run(model)
    names = ["model.h5", "exported" if compat.KERAS_3 else "saved_model"]
    if hasattr(model, "export"):
        names.append("model.keras")
    for name in names:
        (model.export if name == "exported" else model.save)(str(tmp_path / name))
    np.save(tmp_path / "x.npy", X)
    paths = [str(tmp_path / name) for name in ["x.npy", *names]]
    subprocess.run([sys.executable, "-c", LOAD, *paths], check=True)
    for name in names:
        assert_close(np.load(tmp_path / f"{name}.npy"), expected)
