"""Which graph an export holds."""

import pytest
import tensorflow as tf

import tfnpu
from tests.markers import thorough
from tfnpu._src import compat

from .. import harness
from . import models, without_tfnpu

pytestmark = pytest.mark.skipif(not compat.KERAS_3, reason="the other stacks have no converters")


def test_an_lstm_is_one_onnx_node_as_kerass_is(tmp_path):
    import onnx

    model = models.model("LSTM", "auto", False, (None, None))
    model(models.batches((None, None))[1])
    model.export(str(tmp_path / "model.onnx"), format="onnx", verbose=False)
    kinds = {node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node}
    assert kinds & {"LSTM", "Loop"} == {"LSTM"}


@thorough
def test_a_stateful_layer_keeps_its_state_in_tflite(tmp_path):
    (x,) = harness.random_arrays((2, 6, 5))
    model, reference = (
        tf.keras.Sequential([tf.keras.Input((6, 5), 2), layers.LSTM(4, stateful=True)])
        for layers in (tfnpu.layers, tf.keras.layers)
    )
    reference.set_weights(model.get_weights())
    converted = tf.lite.TFLiteConverter.from_keras_model(model).convert()
    (tmp_path / "model.tflite").write_bytes(converted)
    run = without_tfnpu.tflite(tmp_path)
    for _ in range(2):
        harness.assert_close(run(x), reference(x))


def test_saving_traces_a_called_function_anew_and_openvino_refuses_the_old_trace(tmp_path):
    import openvino

    model = models.model("tfnpu.GRU", "auto", True, (None, None))
    x = models.batches((None, None))[0]
    module = tf.Module()
    module.weights = [weight.value for weight in model.weights]
    module.serve = tf.function(model, [tf.TensorSpec(model.input_shape)], autograph=False)
    expected = module.serve(x)

    tf.saved_model.save(module, str(tmp_path / "new"), module.serve)
    harness.assert_close(without_tfnpu.compiled_by_openvino(tmp_path / "new")(x)[0], expected)

    tf.saved_model.save(module, str(tmp_path / "old"), module.serve.get_concrete_function())
    with pytest.raises((RuntimeError, openvino.frontend.OpConversionFailure), match="LowerBound"):
        without_tfnpu.compiled_by_openvino(tmp_path / "old")
