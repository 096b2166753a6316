"""`gru_cell` against OpenVINO, the equations and finite differences."""

import itertools
import sys

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import independent_of_keras
from tfnpu import gru_cell
from tfnpu._src import compat
from tfnpu._src.weights.model import Activation, Direction, GRUWeights

from .. import harness
from ..weights import reference

pytestmark = independent_of_keras

BATCH, DEPTH, UNITS = 2, 3, 5
both_forms = pytest.mark.parametrize("linear_before_reset", [False, True])


def operands(linear_before_reset, dtype=np.float32):
    biases = (3 + linear_before_reset) * UNITS
    shapes = [(BATCH, DEPTH), (BATCH, UNITS), (3 * UNITS, DEPTH), (3 * UNITS, UNITS), (biases,)]
    return harness.random_arrays(*shapes, dtype=dtype)


def evaluate(arrays, **options):
    def model(*tensors):
        return gru_cell(*tensors, UNITS, **options)

    return harness.evaluate(harness.USUAL_MODE, lambda: model, arrays, unknown_axes=1)


@both_forms
@pytest.mark.parametrize("clip", [0.0, 0.4])
def test_matches_openvino_for_every_pair_of_activations(linear_before_reset, clip, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino.tools.ovc", None)  # Its import reports usage.
    openvino = pytest.importorskip("openvino")
    ops = pytest.importorskip("openvino.opset3")
    arrays = operands(linear_before_reset)
    for pair in itertools.product(["relu", "sigmoid", "tanh"], repeat=2):
        arguments = (UNITS, list(pair), [0.3, 0.7], [0.1, 0.9], clip, linear_before_reset)
        inputs = [ops.parameter(array.shape, np.float32) for array in arrays[:2]]
        node = ops.gru_cell(*inputs, *map(ops.constant, arrays[2:]), *arguments)
        model = openvino.Core().compile_model(
            openvino.Model([node], inputs), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
        )
        harness.assert_close(gru_cell(*arrays, *arguments), model(arrays[:2])[0], 1e-5)


@both_forms
def test_hardsigmoid_takes_alpha_and_beta_by_position(linear_before_reset):
    x, h, w, r, b = arrays = operands(linear_before_reset)
    state_bias = np.concatenate([np.zeros(2 * UNITS), b[3 * UNITS :], np.zeros(UNITS)])[: 3 * UNITS]
    gru = GRUWeights(
        ((Direction(w.T, r.T, b[: 3 * UNITS], state_bias),),),
        reset_after=linear_before_reset,
        activations=(Activation("tanh"), Activation("hardsigmoid", 0.7, 0.5)),
        clip=0.9,
    )
    options = {"activations": ["Tanh", "HardSigmoid", "ignored"], "activations_alpha": [9, 0.7]}
    actual = evaluate(arrays, clip=0.9, linear_before_reset=linear_before_reset, **options)
    harness.assert_close(actual, reference.run(gru, x[None], [h])[0][0])


@pytest.mark.parametrize("clip", [-1.0, np.inf])
def test_only_a_positive_finite_clip_clips(clip):
    harness.assert_close(evaluate(operands(False), clip=clip), evaluate(operands(False)), 0)


@both_forms
@pytest.mark.parametrize("options", [{}, {"activations": ["tanh", "relu"], "clip": 0.8}])
def test_gradients_match_finite_differences(linear_before_reset, options):
    arrays = operands(linear_before_reset, np.float64)
    with tf.Graph().as_default(), harness.v1.Session():
        tensors = [tf.constant(array) for array in arrays]
        state = gru_cell(*tensors, UNITS, linear_before_reset=linear_before_reset, **options)
        pairs = harness.v1.test.compute_gradient(
            tensors, [a.shape for a in arrays], state, (BATCH, UNITS), arrays, delta=1e-6
        )
    for derived, measured in pairs:
        assert derived.any()
        np.testing.assert_allclose(derived, measured, atol=1e-7)


def test_takes_variables_arrays_and_lists_and_names_its_result():
    x, h, w, r, b = arrays = operands(False)
    with tf.Graph().as_default(), harness.v1.Session() as session:
        variable = harness.v1.Variable(w)
        state = gru_cell(
            x.astype(float), h.tolist(), variable, tf.constant(r), b, UNITS, name="step"
        )
        session.run(variable.initializer)
        assert state.name == "step:0"
        actual = session.run(state)
    harness.assert_close(actual, evaluate(arrays))


@pytest.mark.skipif(not compat.KERAS_3, reason="Keras 2's weights are TensorFlow's variables")
def test_takes_keras_variables_and_no_bias():
    x, h, w, r, b = operands(False)
    actual = gru_cell(x, h, compat.keras.Variable(w), r, None, UNITS)
    harness.assert_close(actual, evaluate([x, h, w, r, 0 * b]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": np.ones(DEPTH)}, r"`X` must have the shape \[batch, depth\]"),
        ({"initial_hidden_state": np.ones((1, UNITS))}, r"`initial_hidden_state`.*here \[2, 5\]"),
        ({"W": np.ones((DEPTH, 3 * UNITS))}, r"`W`.*3 \* hidden_size, depth.*here \[15, 3\]"),
        ({"R": np.ones((UNITS, UNITS))}, r"`R`.*here \[15, 5\]"),
        ({"linear_before_reset": True}, r"`B`.*4 \* hidden_size.*here \[20\]"),
        ({"hidden_size": 0}, "`hidden_size` must be a whole number"),
        ({"activations": ["sigmoid", "elu"]}, "'elu'.*relu, sigmoid, tanh"),
        ({"activations": "tanh"}, "must name two functions"),
    ],
)
def test_errors_say_what_was_expected(changes, message):
    arguments = dict(zip(["X", "initial_hidden_state", "W", "R", "B"], operands(False)))
    with pytest.raises(ValueError, match=message):
        gru_cell(**{**arguments, "hidden_size": UNITS, **changes})


def test_tensors_of_two_dtypes_are_refused():
    x, h, *weights = operands(False)
    with pytest.raises(ValueError, match="`X` is float32, `initial_hidden_state` is float64"):
        gru_cell(tf.constant(x), tf.constant(h.astype(float)), *weights, UNITS)
