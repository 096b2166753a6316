"""Small Keras models with random weights, and the files that each stack can save them in."""

import numpy as np
import tensorflow as tf

from tfnpu._src import compat

from .reference import run

keras, layers = compat.keras, compat.keras.layers
X = np.random.RandomState(1).uniform(-2, 2, (4, 6, 3)).astype(np.float32)
WHOLE = [".h5", ".keras"] if compat.SAVES_KERAS_ARCHIVES else [".h5"]
BARE = ["_weights.h5"] * (not compat.KERAS_3) + [".weights.h5"] * compat.SAVES_KERAS_ARCHIVES


def gru(units=5, **options):
    today = {"reset_after": True, "recurrent_activation": "sigmoid", "return_sequences": True}
    return layers.GRU(units, **{**today, **options})


def randomised(model):
    rng = np.random.RandomState(2)
    model.set_weights([rng.uniform(-0.6, 0.6, array.shape) for array in model.get_weights()])
    return model


def sequential(*parts, depth=3, **options):
    return randomised(keras.Sequential([keras.Input((None, depth)), *parts], **options))


def theirs(model):
    return model.predict(X) if compat.runs_in_sessions() else np.asarray(model(tf.constant(X)))


def ours(*grus, x=X):
    x = x.swapaxes(0, 1)
    for each in grus:
        x = run(each, x)[0]
    return x.swapaxes(0, 1)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=0)


def cells(*units):
    return [
        layers.GRUCell(each, reset_after=True, recurrent_activation="sigmoid") for each in units
    ]
