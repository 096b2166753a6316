"""How extended.keras was made: `python -m tests.data.stored.make_extended FOLDER`, on Keras 3.

Never make it again: it stands for what users have saved.
"""

import os
import sys

import keras
import numpy as np

import tfnpu
from tests.tfnpu.weights.reference import random_lstm, run
from tfnpu.weights import Activation

os.chdir(sys.argv[1])
lstm = random_lstm(
    directions=2,
    peepholes=True,
    projection=4,
    activations=tuple(map(Activation, ("sigmoid", "tanh", "softsign"))),
    clip=1.5,
    cell_clip=0.6,
    projection_clip=0.2,
)
keras.Sequential([keras.Input((None, 3)), *tfnpu.layers.from_weights(lstm)]).save("extended.keras")
x = np.random.RandomState(0).uniform(-2, 2, (6, 2, 3)).astype(np.float32)
np.savez("extended_expected.npz", x=x, y=run(lstm, x)[0])
