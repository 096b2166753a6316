"""tfnpu.ascend against stand-ins for Huawei's ops, which share no code with it."""

import types

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import default_on, marked, thorough
from tfnpu import ascend
from tfnpu._src import compat

from .. import ascend_stand_in, harness

v1 = tf.compat.v1
STEPS, BATCH, DEPTH, UNITS = 6, 4, 3, 5
RAGGED, FULL = np.array([2, 6, 0, 3], np.int32), np.full(BATCH, STEPS, np.int32)
SEQUENCE = (STEPS, BATCH, UNITS)

pytestmark = default_on("keras3", "tf115")
every_mode = pytest.mark.parametrize(
    "mode", marked(harness.MODES, dict.fromkeys(["function", "jit", "session_v2"], thorough))
)


def gradients(compute, upstream, sources):
    def loss(results):
        return sum(tf.reduce_sum(each * d) for each, d in zip(results, upstream))

    return harness.gradients_of(compute, loss, sources)


@every_mode
def test_the_lstm_and_its_gradients(mode):
    shapes = [(STEPS, BATCH, DEPTH), (DEPTH + UNITS, 4 * UNITS), (4 * UNITS,)]
    arrays = x, w, b, h, c = harness.random_arrays(*shapes, *[(1, BATCH, UNITS)] * 2)
    upstream = dy, dh, dc, *_ = harness.random_arrays(*[SEQUENCE] * 8, seed=1)

    def make_model():
        layer = ascend.DynamicRNN(UNITS, tf.float32, forget_bias=0.4)
        return lambda x, w, b, h, c: gradients(
            lambda: layer(x, None, h, c, w, b), upstream, [w, b, x, h, c]
        )

    expected = y, all_h, all_c, *gates = ascend_stand_in.lstm(x, w, b, FULL, h[0], c[0], 0.4)
    expected_gradients = ascend_stand_in.lstm_gradient(
        x, w, b, y, h[0], c[0], all_h, all_c, dy, dh[-1], dc[-1], *gates
    )
    actual = harness.evaluate(mode, make_model, arrays, unknown_axes=2 * (mode == "function"))
    harness.assert_close(actual, [expected, expected_gradients])


@pytest.mark.parametrize("order", marked(["rzh", "zrh"], {"zrh": default_on("keras3")}))
def test_the_gru_and_its_gradients_with_lengths(order):
    x, h, *upstream = harness.random_arrays((STEPS, BATCH, DEPTH), (BATCH, UNITS), *[SEQUENCE] * 6)
    with tf.Graph().as_default(), v1.Session() as session:
        layer, slot = ascend.DynamicGRUV2(UNITS, tf.float32, gate_order=order), tf.constant(h)
        inputs = v1.placeholder_with_default(x, [None, None, DEPTH])
        results = layer(inputs, seq_length=RAGGED, init_h=slot)
        actual = gradients(lambda: results, upstream, [*layer.trainable_weights, inputs, slot])
        session.run(v1.global_variables_initializer())
        actual, weights = session.run([actual, layer.trainable_weights])
    y, all_h, *gates = ascend_stand_in.gru(x, *weights, RAGGED, h, order)
    expected_gradients = ascend_stand_in.gru_gradient(
        x, *weights[:2], y, h, all_h, upstream[0], upstream[1][-1], *gates, RAGGED, order
    )
    running = (np.arange(STEPS)[:, None] < RAGGED)[:, :, None]
    harness.assert_close(actual, [y, all_h, [gate * running for gate in gates], expected_gradients])


def model():
    x = tf.constant(harness.random_arrays((STEPS, BATCH, DEPTH))[0])
    with v1.variable_scope("encoder", reuse=v1.AUTO_REUSE):
        lower = ascend.DynamicRNN(7, tf.float32, forget_bias=1.0)(x, seq_length=RAGGED)
        upper = ascend.DynamicRNN(2, tf.float32)(ascend.dropout(lower[0], 1.0))
    return lower[:3], upper, ascend.DynamicGRUV2(UNITS, tf.float32)(upper[0])


def on_a_card(monkeypatch):
    ops = ascend_stand_in.install(monkeypatch, strict=False)
    graph_ops = types.SimpleNamespace(dropout=lambda *arguments: arguments)
    monkeypatch.setattr(compat, "npu_graph_ops", lambda: graph_ops)
    return ops


def test_a_model_from_a_card_runs_from_its_checkpoint(monkeypatch, tmp_path):
    ops, path = on_a_card(monkeypatch), str(tmp_path / "model")
    with tf.Graph().as_default(), v1.Session() as session:
        results = model()
        session.run([w.assign(tf.random.normal(w.shape, seed=1)) for w in v1.trainable_variables()])
        session.run([w.initializer for w in v1.global_variables() if not w.trainable])
        expected = session.run(results)
        v1.train.Saver().save(session, path, write_meta_graph=False)
    assert ops.calls == ["DynamicRnn", "DynamicRnnV2", "DynamicGruV2"]
    assert dict(tf.train.list_variables(path)) == {
        "encoder/dynamic_rnn/dynamicrnn/w": [10, 28],
        "encoder/dynamic_rnn/dynamicrnn/b": [28],
        "encoder/dynamic_rnn/dynamicbase/seq_length": [4],
        "encoder/dynamic_rnn_1/dynamicrnn/w": [9, 8],
        "encoder/dynamic_rnn_1/dynamicrnn/b": [8],
        "encoder/dynamic_rnn_1/dynamicbase/seq_length": [4],
        "dynamic_gru_v2/dynamicgruv2/weight_input": [2, 15],
        "dynamic_gru_v2/dynamicgruv2/weight_hidden": [5, 15],
        "dynamic_gru_v2/dynamicgruv2/bias_input": [15],
        "dynamic_gru_v2/dynamicgruv2/bias_hidden": [15],
        "dynamic_gru_v2/dynamicbase/seq_length": [4],
    }
    monkeypatch.undo()
    with tf.Graph().as_default(), v1.Session() as session:
        results = model()
        v1.train.Saver().restore(session, path)
        actual = session.run(results)
    harness.assert_close(actual[:2], expected[:2])
    harness.assert_close(actual[2], expected[2], 5e-3)


@pytest.mark.parametrize("as_tensor", [False, True])
def test_dropout_keeps_that_share_and_scales_it(as_tensor):
    with tf.Graph().as_default(), v1.Session() as session:
        x = tf.ones([2000, 3], tf.float16)
        assert ascend.dropout(x, 1.0) is x
        keep_prob = tf.constant(0.8) if as_tensor else 0.8
        dropped = session.run(ascend.dropout(x, keep_prob, [2000, 1], seed=1))
    np.testing.assert_allclose(np.unique(dropped), [0, 1.25], atol=2e-3)
    assert (dropped == dropped[:, :1]).all() and 0.76 < (dropped > 0).mean() < 0.84


def test_dropout_is_huaweis_on_a_card(monkeypatch):
    on_a_card(monkeypatch)
    with tf.Graph().as_default():
        x = tf.ones([2, 3])
        assert ascend.dropout(x, 0.8, seed=3) == (x, 0.8, None, 3, None)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x: ascend.dropout(x, 0), "`keep_prob` must be"),
        (lambda x: ascend.dropout([1], 0.5), "floating-point"),
        (lambda x: ascend.DynamicRNN(0, x.dtype), "`hidden_size`"),
        (lambda x: ascend.DynamicRNN(5, x.dtype)(x[0]), r"\[steps, batch, depth\]"),
        (lambda x: ascend.DynamicRNN(5, x.dtype)(x, init_c=tf.ones([4, 5])), "`init_c` must"),
        (lambda x: ascend.DynamicRNN(5, x.dtype, time_major=False)(x), "time_major=False only on"),
        (lambda x: ascend.DynamicRNN(5, x.dtype, "LSTM", "BIDIRECTIONAL")(x), "direction="),
        (lambda x: ascend.DynamicGRUV2(5, x.dtype, reset_after=False)(x), "reset_after=False"),
        (lambda x: ascend.DynamicGRUV2(5, x.dtype, gate_order="hzr"), "`gate_order`"),
    ],
)
def test_refusals(use, message):
    with tf.Graph().as_default(), pytest.raises((ValueError, NotImplementedError), match=message):
        use(tf.ones([STEPS, BATCH, DEPTH]))
