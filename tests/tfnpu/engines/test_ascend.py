"""engine="ascend" against "loop", on stand-ins for Huawei's ops."""

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import default_on, independent_of_keras, marked, thorough
from tfnpu import npu_dynamic_rnn
from tfnpu._src import compat, devices

from .. import ascend_stand_in, harness
from ..compiler import comparing
from ..compiler.comparing import BATCH, DEPTH, RAGGED, STEPS, UNITS, Cell

FLOAT16 = 1e-2
SIGMOID = {"recurrent_activation": "sigmoid"}  # TensorFlow 1.15 has another default.
layers = compat.keras.layers
once = default_on("keras3")
MODES = {mode: thorough for mode in harness.MODES if mode != "jit"}
every_mode = pytest.mark.parametrize(
    "mode", marked(MODES, {**MODES, "eager": independent_of_keras})
)


@pytest.fixture(autouse=True)
def ops(monkeypatch):
    return ascend_stand_in.install(monkeypatch)


def lstm(change=None):
    """An LSTM with a product for each gate. `change` replaces some of its equations."""
    parts = {
        "gate": lambda cell, name, x, h, c: cell.dense(name, x) + cell.dense(f"{name} of h", h),
        "memory": lambda c, i, j, f: tf.tanh(j) * tf.sigmoid(i) + tf.sigmoid(f + 0.7) * c,
        "h": lambda c, o: tf.tanh(c) * tf.sigmoid(o),
        "output": lambda h, c: h,
        **(change or {}),
    }

    def step(cell, x, state):
        h, c = state
        i, j, f, o = (parts["gate"](cell, name, x, h, c) for name in "ijfo")
        c = parts["memory"](c, i, j, f)
        h = parts["h"](c, o)
        return parts["output"](h, c), (h, c)

    return Cell(step, (UNITS, UNITS))


def gru(mix=lambda z, h, n: n + z * (h - n), resets_after=True):
    def update(cell, x, h):
        z, r = tf.split(tf.sigmoid(cell.dense("gates", tf.concat([h, x], 1), 2 * UNITS)), 2, 1)
        recalled = r * cell.dense("of h", h) if resets_after else cell.dense("of h", r * h)
        return mix(z, h, tf.tanh(recalled + cell.dense("of x", x)))

    return comparing.simple(update)


def assert_like_the_loop(make_cell, tolerance, mode=comparing.QUICK_MODE, **options):
    actual, expected = (
        comparing.results_of(make_cell, engine, mode, **options) for engine in ("ascend", "loop")
    )
    harness.assert_close(actual, expected, tolerance)


@every_mode
def test_an_lstm_is_one_op_each_way(ops, mode):
    assert_like_the_loop(lstm, 5e-5, mode, unknown_axes=2 * (mode != "eager"))
    assert set(ops.calls) == {"DynamicRnnV2", "DynamicRnnGrad"}


@every_mode
def test_a_gru_with_an_empty_row_and_nan_in_the_padding(ops, mode):
    (x,) = harness.random_arrays((STEPS, BATCH, DEPTH))
    x[np.arange(STEPS)[:, None] >= np.array(RAGGED)] = np.nan
    assert_like_the_loop(gru, FLOAT16, mode, inputs=x, lengths=RAGGED)
    assert set(ops.calls) == {"DynamicGruV2", "DynamicGruV2Grad"}


@once
def test_an_lstm_with_lengths_refuses_only_the_gradient_of_its_last_memory():
    (x,) = harness.random_arrays((STEPS, BATCH, DEPTH))

    def run(engine, differentiated):
        def model(x):
            return harness.gradients_of(
                lambda: npu_dynamic_rnn(lstm(), x, None, x.dtype, RAGGED, engine=engine),
                lambda results: sum(tf.reduce_sum(tf.sin(r)) for r in differentiated(*results)),
                [x],
            )

        return harness.evaluate(comparing.QUICK_MODE, lambda: model, [x])

    actual, expected = (run(e, lambda y, state: [y, state[0]]) for e in ("ascend", "loop"))
    harness.assert_close(actual, expected)
    with pytest.raises(LookupError, match="last `c` when the rows have lengths"):
        run("ascend", lambda y, state: [state[1]])


@default_on("keras3", "tf115")
@pytest.mark.parametrize(
    ("make_cell", "tolerance"),
    [
        pytest.param(lambda: layers.LSTMCell(UNITS, **SIGMOID), 5e-5, id="lstm"),
        pytest.param(lambda: layers.GRUCell(UNITS, reset_after=True, **SIGMOID), FLOAT16, id="gru"),
        pytest.param(lambda: harness.random_cell(DEPTH, UNITS), FLOAT16, id="ours", marks=once),
    ],
)
def test_library_cells(make_cell, tolerance):
    options = {"mode": comparing.QUICK_MODE, "lengths": None, "tolerance": tolerance}
    comparing.assert_like_the_loop(make_cell, ["ascend"], **options)


@harness.needs_tf1_cells
@default_on("tf115")
@pytest.mark.parametrize("is_stack", marked([True, False], {False: thorough}))
def test_tf1_cells(ops, is_stack):
    def make_cell():
        cells = harness.v1.nn.rnn_cell
        if not is_stack:
            return cells.BasicLSTMCell(UNITS, state_is_tuple=False)
        upper = cells.ResidualWrapper(cells.LSTMCell(16, forget_bias=0.3))
        return cells.MultiRNNCell([cells.BasicLSTMCell(16), upper])

    options = {"mode": comparing.SESSION_MODE, "lengths": None}
    comparing.assert_like_the_loop(make_cell, ["ascend"], **options)
    assert ops.calls.count("DynamicRnnV2") == 1 + is_stack


@once
def test_a_mixed_stack_with_work_between_its_layers(ops):
    def make_cell():
        def step(cell, x, state):
            y, lower = cell.lower(x, state[0])
            z, upper = cell.upper(tf.concat([tf.nn.relu(cell.dense("between", y)), x], 1), state[1])
            return z + y, (lower, upper)

        cell = Cell(step, ((UNITS, UNITS), UNITS))
        cell.lower, cell.upper = lstm(), gru()
        return cell

    assert_like_the_loop(make_cell, FLOAT16, both_directions=True)
    assert ops.calls[:2] == ["DynamicRnnV2", "DynamicGruV2"]


@thorough
@harness.needs_tf2
@pytest.mark.parametrize("make_cell", [lstm, gru])
def test_a_gradient_of_a_gradient(make_cell):
    x = tf.constant(harness.random_arrays((STEPS, BATCH, DEPTH))[0])

    def run(engine):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y, _ = npu_dynamic_rnn(make_cell(), x, dtype=x.dtype, engine=engine)
            penalty = inner.gradient(y, x) ** 2
        return outer.gradient(penalty, x)

    harness.assert_close(run("ascend"), run("loop"), FLOAT16)


def gate_with(extra):
    def gate(cell, name, x, h, c):
        return cell.dense(name, x) + extra(cell, f"{name} of h", h, c)

    return {"gate": gate}


NEARLY = {
    "peephole": gate_with(lambda cell, name, h, c: cell.dense(name, h) + c * cell.weight("p", 5)),
    "gates_read_c": gate_with(lambda cell, name, h, c: cell.dense(name, c)),
    "masked_state": gate_with(lambda cell, name, h, c: cell.dense(name, h * cell.weight("m", 5))),
    "scaled_product": gate_with(lambda cell, name, h, c: 2 * cell.dense(name, h)),
    "coupled": {"memory": lambda c, i, j, f: c + tf.sigmoid(i) * (tf.tanh(j) - c)},
    "leaky": {"memory": lambda c, i, j, f: 0.9 * tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(j)},
    "stopped": {"h": lambda c, o: tf.tanh(tf.stop_gradient(c)) * tf.sigmoid(o)},
    "relu": {"h": lambda c, o: tf.nn.relu(c) * tf.sigmoid(o)},
    "offset": {"h": lambda c, o: tf.tanh(c) * tf.sigmoid(o) + 1},
    "outputs_c": {"output": lambda h, c: c},
}


@once
@pytest.mark.parametrize(
    "make_cell",
    [
        *(pytest.param(lambda c=change: lstm(c), id=name) for name, change in NEARLY.items()),
        pytest.param(lambda: gru(resets_after=False), id="resets_before"),
        pytest.param(lambda: gru(lambda z, h, n: h + z * (n - h)), id="z_weights_the_candidate"),
    ],
)
def test_refuses_what_is_nearly_the_same(make_cell):
    with pytest.raises(ValueError, match=r"neither a plain LSTM|an LSTM's memory"):
        comparing.results_of(make_cell, "ascend")


@once
@harness.needs_tf2
def test_refuses_float64_other_devices_and_a_broken_adapter(monkeypatch):
    def run(dtype="float32"):
        cell, x = harness.random_cell(3, 5, dtype=dtype), tf.zeros([6, 4, 3], dtype)
        npu_dynamic_rnn(cell, x, dtype=dtype, engine="ascend")

    with pytest.raises(ValueError, match="do not take float64"):
        run("float64")
    monkeypatch.undo()
    with pytest.raises(ValueError, match="no Ascend NPU is in use"):
        run()
    monkeypatch.setattr(devices, "npu_expected", lambda: True)
    with pytest.raises(ValueError, match="npu_device's ops did not load"):
        run()


@once
def test_auto_never_picks_it(ops, monkeypatch):
    monkeypatch.delenv("TFNPU_ENGINE", raising=False)
    comparing.results_of(lstm, "auto")
    assert not ops.calls
