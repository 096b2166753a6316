"""Where "auto" takes the kernel in a graph: in Keras's own step functions, and nowhere else."""

import numpy as np
import pytest
import tensorflow as tf

import tfnpu
from tests.markers import default_on, marked, thorough
from tests.tfnpu.harness import assert_close, needs_tf2
from tfnpu._src import compat, engines
from tfnpu._src.engines.native import library

keras = tf.keras
pytestmark = pytest.mark.skipif(isinstance(library.LOADED, library.Missing), reason="no kernel")

X = np.random.RandomState(0).randn(4, 5, 3).astype("float32")
Y = np.random.RandomState(1).randn(4, 2).astype("float32")


class Loop(keras.layers.Layer):
    def __init__(self, engine="auto", **options):
        super().__init__(**options)
        self.cell, self.engine = tfnpu.CudnnCompatibleGRUCell(2), engine

    def build(self, shape):
        self.cell.build((None, shape[-1]))

    def call(self, x):
        options = {"dtype": x.dtype, "time_major": False, "engine": self.engine}
        return tfnpu.npu_dynamic_rnn(self.cell, x, **options)[1]

    def compute_output_shape(self, shape):
        return (shape[0], 2)


class Decorated(Loop):
    @tf.function
    def call(self, x):
        return super().call(x)


@pytest.fixture
def chosen(monkeypatch):
    """A function that returns the engines that ran since it was last called."""
    choose, names = engines.choose, []

    def noting(*arguments):
        choice = choose(*arguments)
        names.append(choice.engine)
        return choice

    def take():
        found = set(names)
        names.clear()
        return found

    monkeypatch.delenv("TFNPU_ENGINE", raising=False)
    monkeypatch.setattr(engines, "choose", noting)
    if tf.config.experimental.get_visible_devices("GPU"):
        pytest.skip("the kernel is for CPUs")
    return take


def model_of(layer, kind=keras.Model, **options):
    inputs = keras.Input((5, 3))
    model = kind(inputs, layer(inputs))
    model.compile("sgd", "mse", **options)
    return model


def assert_portable(names):
    assert names and "native" not in names


@needs_tf2
@pytest.mark.parametrize(
    "make, options",
    [
        pytest.param(lambda: tfnpu.GRU(2), {}, id="layer", marks=default_on("keras3", "tf26")),
        pytest.param(
            Loop, {"steps_per_execution": 2}, id="loop", marks=default_on("keras3", "tf_keras")
        ),
    ],
)
def test_fit_evaluate_and_predict_take_the_kernel_and_give_the_loops_numbers(chosen, make, options):
    model, reference = model_of(make(), **options), model_of(Loop("loop"), run_eagerly=True)
    reference.set_weights(model.get_weights())
    for run in (
        lambda model: model.fit(X, Y, 2, shuffle=False, verbose=0).history["loss"],
        lambda model: model.evaluate(X, Y, verbose=0),
        lambda model: model.predict(X, verbose=0),
    ):
        expected = run(reference)
        chosen()
        np.testing.assert_allclose(run(model), expected, atol=1e-5)
        assert "native" in chosen()


@pytest.mark.skipif(not compat.KERAS_3, reason="Keras 2 keeps its own loop")
def test_a_drop_in_layer_takes_the_kernel_and_trains_as_keras_does(chosen):
    model, reference = (
        model_of(tfnpu.layers.LSTM(2)),
        model_of(keras.layers.LSTM(2), run_eagerly=True),
    )
    reference.set_weights(model.get_weights())
    for each in reference, model:
        each.fit(X, Y, 2, shuffle=False, verbose=0)
    assert "native" in chosen()
    assert_close(model.get_weights(), reference.get_weights())


@needs_tf2
@thorough
@pytest.mark.parametrize("how", ["jacobian", "vectorized_map"])
def test_a_step_may_take_each_examples_gradients(chosen, how):
    def predict_step(self, x):
        def gradients(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = self(x)
            return (tape.jacobian if how == "jacobian" else tape.gradient)(y, x)

        x = tf.nest.flatten(x)[0]
        return gradients(x) if how == "jacobian" else tf.vectorized_map(gradients, x[:, None])

    kind = type("Custom", (keras.Model,), {"predict_step": predict_step})
    model, reference = model_of(Loop(), kind), model_of(Loop("unroll"), kind)
    reference.set_weights(model.get_weights())
    assert_close(model.predict(X, verbose=0), reference.predict(X, verbose=0))
    assert ("native" in chosen()) == (how == "jacobian")


@needs_tf2
@thorough
def test_a_replica_in_another_thread_stays_portable(chosen):
    with tf.distribute.MirroredStrategy(["CPU:0"]).scope():
        model = model_of(Loop())
    model.predict(X, verbose=0)
    assert_portable(chosen())


@needs_tf2
@default_on("keras3")
def test_the_on_batch_forms_take_the_kernel(chosen):
    model = model_of(Loop())
    for name, data in ("train", (X, Y)), ("test", (X, Y)), ("predict", (X,)):
        chosen()
        getattr(model, f"{name}_on_batch")(*data)
        assert "native" in chosen()


@needs_tf2
def test_a_decorated_call_stays_portable(chosen):
    model_of(Decorated()).fit(X, Y, verbose=0)
    assert_portable(chosen())


@needs_tf2
@pytest.mark.parametrize(
    "name",
    marked(
        ["predict_step", "predict_function", "one_step_on_data_distributed"],
        {
            "predict_function": default_on("tf_keras"),
            "one_step_on_data_distributed": default_on("keras3"),
        },
    ),
)
def test_a_decorated_step_stays_portable_whatever_its_name(chosen, name):
    def step(self, data):
        return keras.Model.predict_step(self, data)

    step.__name__ = name
    kind = type("Custom", (keras.Model,), {"predict_step": tf.function(step, autograph=False)})
    model_of(Loop(), kind).predict(X, verbose=0)
    assert_portable(chosen())


@needs_tf2
@default_on("keras3")
def test_a_function_that_a_callback_traces_stays_portable(chosen):
    model = model_of(Loop())

    def trace(*_):
        chosen()
        tf.function(lambda x: model(x))(X)
        assert_portable(chosen())

    model.fit(X, Y, verbose=0, callbacks=[keras.callbacks.LambdaCallback(on_train_begin=trace)])


@needs_tf2
@default_on("keras3")
def test_a_cluster_keeps_it_portable(chosen, monkeypatch):
    devices = tf.config.list_logical_devices()
    worker = tf.config.LogicalDevice("/job:worker/replica:0/task:1/device:CPU:0", "CPU")
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda *_: [*devices, worker])
    model_of(Loop()).predict(X, verbose=0)
    assert_portable(chosen())


@thorough
@pytest.mark.skipif(not hasattr(keras.Model, "jit_compile"), reason="needs Keras's jit_compile")
def test_xla_keeps_it_portable(chosen):
    model_of(Loop(), jit_compile=True).fit(X, Y, verbose=0)
    assert_portable(chosen())


@pytest.mark.skipif(compat.KERAS_3, reason="Keras 3 does not run in sessions")
def test_keras_in_a_session_stays_portable(chosen):
    with tf.Graph().as_default():
        model_of(Loop()).predict(X, verbose=0)
    assert_portable(chosen())


@pytest.mark.skipif(not compat.KERAS_3, reason="Keras 2's step functions cannot be saved at all")
def test_a_step_function_is_saved_without_the_kernel_or_refused(chosen, tmp_path):
    model = model_of(Loop())
    model.predict_on_batch(X)
    holder = tf.Module()
    holder.model, holder.predict = model, model.predict_function
    tf.saved_model.save(holder, str(tmp_path))  # This traces it anew.
    assert b"TfnpuRnn" not in (tmp_path / "saved_model.pb").read_bytes()
    holder.predict = model.predict_function.get_concrete_function([(X,)])
    with pytest.raises(ValueError, match="Save the model itself"):
        tf.saved_model.save(holder, str(tmp_path))
