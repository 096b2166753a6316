"""How layers.keras was made: `python -m tests.data.stored.make_layers FOLDER`, on Keras 3.

Never make it again: it stands for what users have saved.
"""

import os
import sys

import keras
import numpy as np

import tfnpu


def build(layers, **engine):
    return keras.Sequential(
        [
            keras.Input((None, 3)),
            layers.Bidirectional(layers.LSTM(2, return_sequences=True)),
            layers.GRU(5, return_sequences=True, recurrent_dropout=0.1, **engine),
            layers.RNN(layers.LSTMCell(3), return_sequences=True, go_backwards=True),
            layers.SimpleRNN(4, return_sequences=True),
        ]
    )


os.chdir(sys.argv[1])
ours, theirs = build(tfnpu.layers, engine="fused"), build(keras.layers)
rng = np.random.RandomState(0)
weights = [rng.uniform(-1, 1, array.shape) for array in ours.get_weights()]
for model in ours, theirs:
    model.set_weights(weights)
ours.save("layers.keras")
# From Keras's own layers, so that no number here comes from the code under test.
x = rng.uniform(-2, 2, (2, 6, 3)).astype(np.float32)
np.savez("layers_expected.npz", x=x, y=theirs(x))
