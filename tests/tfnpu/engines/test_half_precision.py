"""Gradients in half precision that are sums over many rows. Uses only the public API."""

import functools

import numpy as np
import pytest
import tensorflow as tf

import tfnpu
from tests.markers import independent_of_keras, marked, not_default_on, thorough

from .. import harness

STEPS, BATCH, DEPTH, UNITS = 32, 256, 2, 4

SLOW = {"unroll": thorough, "cudnn": not_default_on("tf26", "tf115")}

pytestmark = [pytest.mark.usefixtures("cudnn_kernels"), independent_of_keras]


@functools.lru_cache(maxsize=None)
def bias_gradients(engine, dtype):
    # TensorFlow 1.15 has no mixed precision, so there the weights are in half precision too.
    is_mixed = dtype != "float32" and hasattr(tf.keras.mixed_precision, "global_policy")
    policy = f"mixed_{dtype}" if is_mixed else dtype
    random = np.random.RandomState(0)
    inputs = random.rand(STEPS, BATCH, DEPTH).astype(np.float32)

    def constant(shape, dtype=None, **_):
        return tf.cast(0.3 * np.random.RandomState(1).randn(*shape), dtype)

    def make_model():
        cell = tfnpu.CudnnCompatibleGRUCell(UNITS, kernel_initializer=constant, dtype=policy)
        harness.built(cell, DEPTH, dtype)

        def model(x):
            return harness.gradients_of(
                lambda: tfnpu.npu_dynamic_rnn(cell, tf.cast(x, dtype), dtype=dtype, engine=engine),
                lambda results: tf.reduce_sum(tf.cast(results[0], tf.float32)) / 8,
                [],
                lambda: [weight for weight in cell.weights if len(weight.shape) == 1],
            )[1]

        return model

    gradients = harness.evaluate(harness.USUAL_MODE, make_model, [inputs])
    return [np.asarray(gradient, np.float64) for gradient in gradients]


@pytest.mark.parametrize("engine", marked(["auto", *harness.ENGINES], SLOW))
@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [
        ("float16", 0.005),
        pytest.param("bfloat16", 0.02, marks=[harness.needs_tf2, not_default_on("tf26")]),
    ],
)
def test_bias_gradients_are_those_of_float32(engine, dtype, tolerance):
    try:
        actual = bias_gradients(engine, dtype)
    except ValueError as error:
        if f'engine="{engine}" cannot run this call' not in str(error):
            raise
        pytest.skip(str(error))
    expected = bias_gradients("loop", "float32")
    assert len(actual) == 3
    for ours, theirs in zip(actual, expected):
        np.testing.assert_allclose(ours, theirs, atol=tolerance * np.abs(theirs).max(), rtol=0)
