"""`tfnpu.GRU` follows each convention of a Keras layer, or refuses it with the way out."""

import importlib.util
import inspect
import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import default_on, thorough
from tfnpu import GRU, CudnnCompatibleGRUCell
from tfnpu._src import compat

from .. import harness
from ..weights import reference
from .test_gru import values
from .twins import forget_names, needs_keras_3

keras = compat.keras
BATCH, STEPS, DEPTH, UNITS = 4, 6, 3, 5
LENGTHS = np.array([2, 6, 1, 3], np.int32)
(X,) = harness.random_arrays((BATCH, STEPS, DEPTH))


@pytest.fixture(autouse=True)
def new_keras_session():
    forget_names()


HONOURED = {
    "activation": "tanh",
    "recurrent_activation": keras.activations.sigmoid,
    "use_bias": True,
    "reset_after": True,
    "recurrent_dropout": 0.0,
    "kernel_regularizer": None,
    "stateful": False,
    "zero_output_for_mask": True,
}
REFUSED = {
    "activation": "relu",
    "recurrent_activation": "hard_sigmoid",
    "use_bias": False,
    "reset_after": False,
    "recurrent_initializer": "orthogonal",
    "recurrent_dropout": 0.1,
    "go_backwards": True,
    "stateful": True,
    "unroll": True,
    "zero_output_for_mask": False,
    "use_cudnn": False,
    "implementation": 1,
    **{f"{weight}_regularizer": "l2" for weight in ("kernel", "recurrent", "bias")},
    **{f"{weight}_constraint": "non_neg" for weight in ("kernel", "recurrent", "bias")},
}


def test_each_argument_of_keras_is_honoured_or_refused_by_name():
    theirs, ours = (set(inspect.signature(c.__init__).parameters) for c in (keras.layers.GRU, GRU))
    assert theirs - ours - set(REFUSED) == {"activity_regularizer", "kwargs"}
    assert GRU(UNITS, name="a", **HONOURED).get_config() == GRU(UNITS, name="a").get_config()
    for name, value in REFUSED.items():
        with pytest.raises(ValueError, match=f"cannot take {name}={value!r}.*tfnpu.layers.GRU"):
            GRU(UNITS, **{name: value})


def test_an_activity_regularizer_is_saved_and_adds_its_loss():
    config = GRU(UNITS, activity_regularizer=keras.regularizers.l2(0.5), engine="loop").get_config()
    layer = GRU.from_config(config)
    outputs = values(layer(tf.constant(X)))
    harness.assert_close(values(list(layer.losses)), [0.5 * np.square(outputs).sum() / BATCH])


def test_the_bidirectional_wrapper_points_to_the_argument():
    with pytest.raises((TypeError, ValueError), match="bidirectional=True"):
        keras.layers.Bidirectional(GRU(UNITS))


def test_states_among_the_inputs_are_refused_with_the_way_out():
    with pytest.raises(ValueError, match=r"layer\(inputs, initial_state=states\)"):
        GRU(UNITS)([keras.Input((STEPS, DEPTH)), keras.Input((UNITS,))])


@harness.needs_tf2
def test_ragged_rows_are_refused_with_the_way_out():
    rows = tf.RaggedTensor.from_tensor(X, LENGTHS)
    with pytest.raises(ValueError, match=r"rows.to_tensor\(\), lengths="):
        GRU(UNITS)(rows)


def test_one_unseeded_initializer_starts_every_weight_differently():
    initializer = keras.initializers.RandomNormal()
    layer = GRU(DEPTH, 3, True, kernel_initializer=initializer, bias_initializer=initializer)
    layer.build((None, None, DEPTH))
    firsts = [array.flat[0] for array in layer.get_weights()]
    assert len(set(firsts)) == len(firsts)


@needs_keras_3
def test_a_seeded_initializer_keeps_its_values():
    initializer = keras.initializers.RandomNormal(seed=3)
    layer = GRU(UNITS, kernel_initializer=initializer)
    layer.build((None, None, DEPTH))
    harness.assert_close(layer.get_weights()[2], initializer((DEPTH, UNITS)))


def pooled(layer, masking=False):
    x, lengths = keras.Input((STEPS, DEPTH)), keras.Input((), dtype="int32")
    outputs = layer(keras.layers.Masking()(x) if masking else x, lengths=lengths)
    outputs = outputs[0] if layer.return_state else outputs
    return keras.Model([x, lengths], keras.layers.GlobalAveragePooling1D()(outputs))


def sums(gru, lengths):
    return reference.run(gru, X.swapaxes(0, 1), None, lengths)[0].sum(0)


@pytest.mark.parametrize(
    ("masking", "return_state"),
    [(False, True), (True, False), pytest.param(True, True, marks=thorough)],
)
def test_lengths_mask_the_outputs_for_later_layers(masking, return_state):
    gru = reference.random_gru(DEPTH, UNITS)
    layer = GRU.from_weights(gru, return_sequences=True, return_state=return_state, engine="loop")
    lengths = np.minimum(LENGTHS, 4) if masking else LENGTHS
    x = X * (np.arange(STEPS) < lengths.max())[:, None]
    actual = pooled(layer, masking).predict_on_batch([x, LENGTHS])
    harness.assert_close(actual, sums(gru, lengths) / lengths[:, None])


@pytest.mark.parametrize("saved_before_the_mask", [False, True])
def test_a_loaded_layer_masks_as_it_did_in_training(saved_before_the_mask):
    gru = reference.random_gru(DEPTH, UNITS)
    first = GRU.from_weights(gru, return_sequences=True, engine="loop")
    config = first.get_config()
    if saved_before_the_mask:
        del config["lengths_make_mask"], config["go_backwards"]
    model = pooled(GRU.from_config(GRU.from_config(config).get_config()))
    model.set_weights(first.get_weights())
    counts = STEPS if saved_before_the_mask else LENGTHS[:, None]
    harness.assert_close(model.predict_on_batch([X, LENGTHS]), sums(gru, LENGTHS) / counts)


def test_a_time_major_layer_takes_and_gives_a_time_major_mask():
    gru = reference.random_gru(DEPTH, UNITS)
    mask = np.random.RandomState(0).rand(BATCH, STEPS) < 0.7
    usual, swapped = (
        GRU.from_weights(gru, return_sequences=True, time_major=major)(
            tf.constant(x), mask=tf.constant(m), lengths=tf.constant(LENGTHS)
        )
        for major, x, m in [(False, X, mask), (True, X.swapaxes(0, 1), mask.T)]
    )
    harness.assert_close(values(swapped).swapaxes(0, 1), values(usual))
    assert (mask & (np.arange(STEPS) < LENGTHS[:, None]) == values(swapped._keras_mask).T).all()


@needs_keras_3
def test_a_policy_that_is_set_later_reaches_the_cells():
    layer = GRU(UNITS, 2, dropout=0.1)
    before = layer(X)
    layer.dtype_policy = "mixed_bfloat16"
    assert layer(X, training=True).dtype == tf.bfloat16
    harness.assert_close(tf.cast(layer(X), tf.float32), before, 0.03)
    assert {weight.dtype for weight in layer.weights} == {"float32"}


@default_on("tf26")
@harness.needs_tf2
def test_our_cell_is_stateful_under_mixed_precision():
    layer = keras.layers.RNN(
        CudnnCompatibleGRUCell(UNITS, dtype="mixed_float16"), stateful=True, dtype="mixed_float16"
    )
    x = keras.Input((STEPS // 2, DEPTH), batch_size=BATCH)
    model = keras.Model(x, layer(x))
    model.compile("sgd", "mse")
    model.fit(X[:, :3], np.ones((BATCH, UNITS)), verbose=0)
    assert {array.dtype.name for array in model.get_weights()} == {"float32"}
    layer.reset_states()
    halves = [model.predict_on_batch(half) for half in np.split(X, 2, 1)]
    whole = keras.layers.RNN(layer.cell, dtype="mixed_float16")(X)
    harness.assert_close(halves[1], whole, 5e-3)


@needs_keras_3
@pytest.mark.parametrize("cls", [GRU, CudnnCompatibleGRUCell])
def test_another_backend_is_refused_by_name(cls, monkeypatch):
    monkeypatch.setattr(keras.config, "backend", lambda: "torch")
    with pytest.raises(ValueError, match=r"torch backend.*tfnpu.layers.GRU"):
        cls(UNITS)


@thorough
@needs_keras_3
@pytest.mark.parametrize("backend", ["torch", "jax"])
def test_on_another_backend_it_refuses_and_the_drop_in_layers_learn(backend):
    if importlib.util.find_spec(backend) is None:
        pytest.skip(f"needs {backend}")
    script = """
import keras, numpy as np, pytest, tfnpu
with pytest.raises(ValueError, match=f"{keras.config.backend()} backend.*tfnpu.layers.GRU"):
    tfnpu.GRU(8)
x = np.random.RandomState(0).randn(16, 6, 5).astype("float32")
x[::2, 4:] = 0
trained = []
for layers in keras.layers, tfnpu.layers:
    keras.utils.set_random_seed(0)
    both = layers.Bidirectional(layers.GRU(8, return_sequences=True, dropout=0.2))
    stack = [layers.Masking(), both, layers.LSTM(4), layers.Dense(1)]
    model = keras.Sequential([keras.Input((6, 5)), *stack])
    model.compile("adam", "mse")
    model.fit(x, x[:, 0, 0], epochs=3, shuffle=False, verbose=0)
    trained.append(model.get_weights())
assert all(map(np.array_equal, *trained)) and trained[1][2].any()
"""
    environment = {**os.environ, "KERAS_BACKEND": backend}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
