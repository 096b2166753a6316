"""tfnpu.ascend against stand-ins for Huawei's ops, which share no code with it."""

import types
import warnings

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


def test_a_frozen_layer_is_not_trained():
    with tf.Graph().as_default():
        frozen, free = ascend.DynamicGRUV2(2, tf.float32), ascend.DynamicRNN(UNITS, tf.float32)
        frozen.trainable = False
        free.apply(frozen(inputs=tf.ones([2, BATCH, DEPTH]))[0])
        names = [weight.op.name for weight in v1.trainable_variables()]
    assert names == ["dynamic_rnn/dynamicrnn/w", "dynamic_rnn/dynamicrnn/b"]
    assert not frozen.trainable_variables and len(frozen.non_trainable_weights) == 5


class Holder(tf.keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.lstm = ascend.DynamicRNN(UNITS, tf.float32)

    def call(self, x):
        return tf.transpose(self.lstm(tf.transpose(x, [1, 0, 2]))[0], [1, 0, 2])


def test_a_keras_model_trains_the_layer_or_a_warning_says_that_it_will_not():
    x, y = harness.random_arrays((BATCH, 2, DEPTH), (BATCH, 2, UNITS))
    if compat.KERAS_3:
        with pytest.warns(RuntimeWarning, match="neither trains nor saves"):
            Holder()(x)
        return
    with tf.Graph().as_default(), v1.Session():
        inputs = tf.keras.Input(x.shape[1:], BATCH)
        trained = tf.keras.Model(inputs, Holder()(inputs))
        trained.compile("sgd", "mse")
        trained.train_on_batch(x, y)  # A v2 loop takes no new gradient once a session has run.
        before = trained.get_weights()
        trained.train_on_batch(x, y)
        changed = [(old != new).any() for old, new in zip(before, trained.get_weights())]
    assert changed == [True, True, False]


@pytest.mark.parametrize(
    ("first", "later", "lengths", "warns"),
    [(None, None, None, True), (2, 3, None, True), (3, 2, None, False), (2, 3, RAGGED, False)],
)
def test_the_gru_warns_if_a_card_may_end_its_rows_early(monkeypatch, first, later, lengths, warns):
    on_a_card(monkeypatch)
    with tf.Graph().as_default(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        layer = ascend.DynamicGRUV2(UNITS, tf.float32)
        layer.build([first, BATCH, DEPTH])
        layer(v1.placeholder(tf.float32, [later, BATCH, DEPTH]), lengths)
    assert any("stored lengths" in str(each.message) for each in caught) == warns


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
