"""Steps that come close to infinity, where the order of a program's ops shows."""

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import default_on
from tfnpu import npu_dynamic_rnn

from .. import harness
from .comparing import DEPTH, QUICK_MODE, UNITS, Cell, results_of
from .traps import assert_auto_like_the_loop, cases, rnn, sequence

pytestmark = default_on("keras3")


def with_side_results(make, adds_up=True):
    """A cell that also returns `make(cell, h)`, and may add it up in a state."""

    def step(cell, x, state):
        h = tf.tanh(cell.dense("dense", tf.concat([x, state[0]], 1)))
        side = make(cell, h)
        return (h, side), (h, state[1] + side if adds_up else state[1])

    return lambda: Cell(step, (UNITS, UNITS))


def with_poles(cell, h):
    zeros = tf.nn.relu(h)
    entropy = tf.tanh(cell.dense("side", zeros * tf.math.log(zeros)))
    return entropy + h / zeros + tf.exp(h * 999) + tf.norm(h * 0, axis=1, keepdims=True)


@pytest.mark.parametrize(("engine", "mode"), [("fused", "session_v1"), ("native", QUICK_MODE)])
def test_a_pole_in_a_result_that_the_loss_does_not_use(engine, mode):
    def gradients(engine):
        def make_model():
            # TensorFlow differentiates an eager first step, whose state would get zeros from us.
            cell = with_side_results(with_poles, adds_up=mode != "eager")()

            def model(x):
                return harness.with_gradients(
                    lambda: npu_dynamic_rnn(cell, x, dtype=tf.float32, engine=engine)[0][0],
                    [x],
                    lambda: [cell.made["dense"], *[cell.made["side"]] * (engine != "unroll")],
                )[1]

            return model

        return harness.evaluate(mode, make_model, [sequence()])

    # The unrolled form has no gradient at all for the last weight.
    harness.assert_close(gradients(engine), [*gradients("unroll"), np.zeros([UNITS, UNITS])])


def log_of_a_bin(cell, h):
    return tf.math.log(tf.math.erfc(h + 4) - tf.math.erfc(h + 5)) / 25


STEPS = {
    "side_results_that_the_loss_uses": (
        with_side_results(lambda c, h: c.dense("side", tf.math.log(h + 2) / (h[:, :1] + 3))),
        None,
    ),
    "tail_of_erfc": (rnn(log_of_a_bin), "op Erfc before a logarithm"),
    "erfc_as_numerator": (rnn(lambda c, h: h * tf.math.erfc(-h) / (h + 3)), None),
}


@cases(STEPS)
def test_like_the_loop(make_cell, cause):
    assert_auto_like_the_loop(make_cell, cause)


def test_normalizing_small_numbers_in_float16():
    def step(cell, x, h):
        return x * tf.math.rsqrt(tf.reduce_mean(x * x, 1, keepdims=True)), h

    inputs = (0.01 + 0.005 * np.sin(sequence())).astype(np.float16)
    ours, loops = (
        results_of(lambda: Cell(step, DEPTH), engine, inputs=inputs)[1][0] / 100
        for engine in ("fused", "loop")
    )
    harness.assert_close(ours, loops, 1e-2)
