"""Saves small models with the Keras that is installed, and their outputs in STACK.npz.

Run `python tests/data/keras/make.py STACK` on each stack: keras3, tf_keras, tf26 and tf115.
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfnpu._src import compat

keras, layers = tf.keras, tf.keras.layers
stack, folder = sys.argv[1], Path(__file__).parent
rng = np.random.RandomState(0)
x = rng.uniform(-2, 2, (4, 6, 3)).astype(np.float32)


def model_of(*parts):
    model = keras.Sequential([keras.Input((None, 3)), *parts])
    model.set_weights([rng.uniform(-0.6, 0.6, w.shape) for w in model.get_weights()])
    return model


def gru(**options):
    return layers.GRU(2, return_sequences=True, **options)


model = model_of(*[layers.Bidirectional(gru(recurrent_activation="hard_sigmoid")) for _ in "ab"])
model.save(str(folder / (stack + (".keras" if compat.SAVES_KERAS_ARCHIVES else ".h5"))))
outputs = {"x": x, "y": model.predict(x)}

if compat.TENSORFLOW_1:
    # CuDNNGRU cannot run without a GPU, but Keras converts its weights as it loads them.
    keras.backend.clear_session()
    pruned = tf.GraphOptions(place_pruned_graph=True)
    keras.backend.set_session(tf.Session(config=tf.ConfigProto(graph_options=pruned)))
    model = model_of(layers.Bidirectional(layers.CuDNNGRU(2, return_sequences=True)))
    model.save(str(folder / "cudnn_gru.h5"))
    model.save_weights(str(folder / "cudnn_gru_weights.h5"))
    plain = model_of(layers.Bidirectional(gru(reset_after=True, recurrent_activation="sigmoid")))
    plain.load_weights(str(folder / "cudnn_gru.h5"))
    outputs["cudnn_y"] = plain.predict(x)

np.savez(str(folder / (stack + ".npz")), **outputs)
