"""Files that tfnpu has saved, which every later release must open."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfnpu
from tfnpu._src import compat

from .harness import assert_close, needs_tf1_cells, needs_tf2
from .weights.reference import run

STORED = Path(__file__).parents[1] / "data" / "stored"
EXPECTED = dict(np.load(STORED / "expected.npz"))  # Time-major: x -> lower -> upper.
MODELS = ["tf115.h5", "tf26.h5", "tf_keras.keras", "keras3.keras"]


def loadable_models():
    """Keras 2 loads what it or an older one saved. Keras 3 loads its own."""
    if compat.KERAS_3:
        return MODELS[3:]
    return MODELS[: 1 if compat.TENSORFLOW_1 else 3 if compat.SAVES_KERAS_ARCHIVES else 2]


def assert_predicts(model):
    outputs = model.predict_on_batch(EXPECTED["x"].swapaxes(0, 1))
    assert_close(np.swapaxes(outputs, 0, 1), EXPECTED["upper"])


@pytest.fixture(autouse=True)
def fresh_keras():
    yield
    tf.keras.backend.clear_session()


@pytest.mark.parametrize("name", loadable_models())
def test_keras_loads_a_model(name):
    # TensorFlow 1.15 saves a class by its bare name, which a later Keras takes for its own GRU.
    classes = {"GRU": tfnpu.GRU} if name == "tf115.h5" and not compat.TENSORFLOW_1 else None
    assert_predicts(tf.keras.models.load_model(str(STORED / name), classes, compile=False))


@pytest.mark.skipif(not compat.KERAS_3, reason="needs Keras 3")
def test_keras_loads_the_drop_in_layers():
    model = tf.keras.models.load_model(STORED / "layers.keras")
    both, *others = model.layers
    classes = [tfnpu.layers.LSTM, tfnpu.layers.GRU, tfnpu.layers.RNN, tfnpu.layers.SimpleRNN]
    assert [type(layer) for layer in (both.backward_layer, *others)] == classes
    assert [layer.engine for layer in others] == ["fused", "auto", "auto"]
    with np.load(STORED / "layers_expected.npz") as expected:
        assert_close(model(expected["x"]), expected["y"])


def test_the_extended_lstm_cell_is_read_and_loaded():
    expected, path = dict(np.load(STORED / "extended_expected.npz")), STORED / "extended.keras"
    assert_close(run(tfnpu.weights.read(path), expected["x"])[0], expected["y"])
    if compat.KERAS_3:
        model = tf.keras.models.load_model(path)
        assert_close(model(expected["x"].swapaxes(0, 1)), expected["y"].swapaxes(0, 1))


@pytest.mark.skipif(compat.KERAS_3 or compat.TENSORFLOW_1, reason="needs Keras 2 on TensorFlow 2")
def test_keras_loads_an_object_based_checkpoint():
    model = tf.keras.models.load_model(str(STORED / "tf26.h5"), compile=False)
    model.set_weights([np.zeros_like(weight) for weight in model.get_weights()])
    model.load_weights(str(STORED / "objects.ckpt"))
    assert_predicts(model)


@needs_tf1_cells
def test_a_saver_restores_the_cell():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        cell = tfnpu.CudnnCompatibleGRUCell(2)
        outputs, _ = tfnpu.npu_dynamic_rnn(cell, tf.constant(EXPECTED["x"]), dtype=tf.float32)
        tf.compat.v1.train.Saver().restore(session, str(STORED / "saver.ckpt"))
        assert_close(session.run(outputs), EXPECTED["lower"])


def inputs_and_results(name):
    arrays = dict(np.load(STORED / f"{name.split('_')[0]}_expected.npz"))
    return {key: arrays.pop(key) for key in ("x", "state", "lengths")}, arrays


@pytest.mark.parametrize(
    ("name", "ops"),
    [
        ("native_tf115", {"TfnpuGru", "TfnpuGruGrad"}),
        ("program_tf115", {"TfnpuRnn", "TfnpuRnnGrad"}),
    ],
)
def test_a_session_runs_a_saved_model_with_native_ops(name, ops):
    inputs, expected = inputs_and_results(name)
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        model = tf.compat.v1.saved_model.load(session, ["serve"], str(STORED / name))
        signature = model.signature_def["serving_default"]
        results = session.run(
            {key: tensor.name for key, tensor in signature.outputs.items()},
            {signature.inputs[key].name: value for key, value in inputs.items()},
        )
    assert ops <= {op.type for op in graph.get_operations()}
    assert_close(results, expected)


@needs_tf2
@pytest.mark.parametrize("name", ["native_tf115", "native_tf26", "program_tf115"])
def test_tensorflow_2_runs_a_saved_model_with_native_ops(name):
    inputs, expected = inputs_and_results(name)
    model = tf.saved_model.load(str(STORED / name))
    results = model.signatures["serving_default"](**tf.nest.map_structure(tf.constant, inputs))
    assert_close(results, expected)


@pytest.mark.parametrize(
    ("name", "inputs", "outputs"),
    [
        *((model, "x", "upper") for model in MODELS),
        ("saver.ckpt", "x", "lower"),
        ("openvino.npz", "lower", "upper"),
        ("ascend.npz", "lower", "upper"),
    ],
)
def test_every_stack_reads_the_weights(name, inputs, outputs):
    values = EXPECTED[inputs]
    for gru in tfnpu.weights.read_all(STORED / name):
        values = run(gru, values)[0]
    assert_close(values, EXPECTED[outputs])
