"""TfnpuGru and TfnpuGruGrad, which only the graphs that tfnpu 0.1.0 saved hold."""

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import independent_of_keras
from tfnpu._src.engines.native import library

from ... import harness

pytestmark = independent_of_keras

T, B, D, U = 6, 4, 3, 5
FORWARD = {
    "inputs": (T, B, D),
    "state": (B, U),
    "input_gate_kernel": (D, 2 * U),
    "state_gate_kernel": (U, 2 * U),
    "gate_bias": (2 * U,),
    "input_kernel": (D, U),
    "state_kernel": (U, U),
    "input_bias": (U,),
    "state_bias": (U,),
}
LENGTHS = np.array([2, 6, 0, 3], np.int32)
BACKWARD = {**FORWARD, "outputs": (T, B, U), "records": (11, 4 * U), "d_outputs": (T, B, U)}


def arguments(shapes):
    return {**dict(zip(shapes, harness.random_arrays(*shapes.values()))), "lengths": LENGTHS}


def runner(op, shapes, **attributes):
    """Runs `op` on arrays of any shape, which the graph does not know."""
    with tf.Graph().as_default():
        slots = {name: harness.v1.placeholder(a.dtype) for name, a in arguments(shapes).items()}
        results, session = op(**slots, **attributes), harness.v1.Session()

    def run(**changes):
        arrays = {**arguments(shapes), **changes}
        return session.run(list(results), {slots[name]: arrays[name] for name in slots})

    return run


@pytest.fixture(scope="module")
def forward():
    return runner(library.LOADED.ops.tfnpu_gru, FORWARD, keeps_records=1)


@pytest.fixture(scope="module")
def backward():
    return runner(library.LOADED.ops.tfnpu_gru_grad, BACKWARD)


def misshapen(array):
    yield array[None]
    yield array.flat[0]
    for axis in range(array.ndim):
        yield np.delete(array, 0, axis)
        yield np.concatenate([array, array], axis)


def test_every_wrong_shape_is_an_error(forward, backward):
    for run, shapes in ((forward, FORWARD), (backward, BACKWARD)):
        for name, array in arguments(shapes).items():
            if name in ("outputs", "records"):
                continue  # Nothing reads them.
            for wrong in misshapen(array):
                if run is forward and wrong.shape == (2 * T, B, D):
                    continue  # Only more padding.
                with pytest.raises(tf.errors.InvalidArgumentError, match=r"must (have|be from)"):
                    run(**{name: wrong})


@pytest.mark.parametrize("length", [-1, T + 1, 2**31 - 1, -(2**31)])
def test_a_length_out_of_range_is_an_error(forward, backward, length):
    message = rf"lengths\[2\] must be from 0 to 6, but is {length}"
    for run in (forward, backward):
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            run(lengths=[2, 6, length, 3])


def test_no_width_is_an_error(forward):
    with pytest.raises(tf.errors.InvalidArgumentError, match="must have a width from 1"):
        forward(inputs=np.zeros([T, B, 0]))


def test_an_empty_batch_has_zero_gradients(forward, backward):
    empty = {"inputs": np.zeros([T, 0, D]), "state": np.zeros([0, U]), "lengths": LENGTHS[:0]}
    outputs, records = forward(**empty)
    assert outputs.shape == (T, 0, U)
    gradients = backward(**empty, outputs=outputs, records=records, d_outputs=outputs)
    assert [gradient.shape for gradient in gradients[2:]] == list(FORWARD.values())[2:]
    assert not any(gradient.any() for gradient in gradients)


def test_the_numbers_are_those_of_the_equations(forward, backward):
    arrays = arguments(BACKWARD)
    with tf.Graph().as_default(), harness.v1.Session() as session:
        w = {name: tf.constant(arrays[name]) for name in FORWARD}
        h, outputs = w["state"], []
        for step, x in enumerate(tf.unstack(w["inputs"])):
            gates = x @ w["input_gate_kernel"] + h @ w["state_gate_kernel"] + w["gate_bias"]
            reset, update = tf.split(tf.sigmoid(gates), 2, 1)
            recalled = reset * (h @ w["state_kernel"] + w["state_bias"])
            candidate = tf.tanh(x @ w["input_kernel"] + w["input_bias"] + recalled)
            h = (1 - update) * candidate + update * h
            outputs.append(h * (step < LENGTHS[:, None]))
        outputs = tf.stack(outputs)
        gradients = tf.gradients(outputs, list(w.values()), arrays["d_outputs"])
        expected = session.run([outputs, gradients])
    outputs, records = forward()
    harness.assert_close([outputs, backward(outputs=outputs, records=records)], expected)


@pytest.mark.parametrize("value", [1e30, -1e30, np.inf, np.nan, 1e-6])
def test_extreme_inputs_give_what_numpy_gives(forward, value):
    w = arguments(FORWARD)
    w["inputs"][0, 0, 1] = value
    w["inputs"][0, 1] = [value, 0, 0]
    # So that a tiny input gives a tiny output, whose digits count.
    w["state"][1] = w["input_bias"][:] = w["state_bias"][:] = 0
    x, h = w["inputs"][0, :2].astype(np.float64), w["state"][:2]
    with np.errstate(all="ignore"):
        gates = x @ w["input_gate_kernel"] + h @ w["state_gate_kernel"] + w["gate_bias"]
        reset, update = np.split(1 / (1 + np.exp(-gates)), 2, 1)
        candidate = np.tanh(x @ w["input_kernel"] + reset * (h @ w["state_kernel"]))
    expected = (1 - update) * candidate + update * h
    np.testing.assert_allclose(forward(**w)[0][0, :2], expected, rtol=2e-5, atol=1e-30)
