"""Saves small models with Keras 1, and their outputs in keras1.npz.

Run it with Keras 1.2.2 and TensorFlow 1.15 installed.
"""

from pathlib import Path

import keras
import numpy as np

layers, folder = keras.layers, Path(__file__).parent
rng = np.random.RandomState(0)
x = rng.uniform(-2, 2, (4, 6, 3)).astype(np.float32)
inputs, outputs = layers.Input((6, 3)), {}
for kind in ("LSTM", "GRU", "SimpleRNN"):
    # With "cpu" each gate has its own three arrays, and with "gpu" they are joined.
    lower, upper = (
        getattr(layers, kind)(units, return_sequences=True, consume_less=mode)
        for units, mode in [(2, "cpu"), (5, "gpu")]
    )
    y = layers.Bidirectional(lower, name=f"{kind}_lower")(inputs)
    outputs[kind] = layers.Bidirectional(upper, name=f"{kind}_upper")(y)

model = keras.models.Model(inputs, list(outputs.values()))
model.set_weights([rng.uniform(-0.6, 0.6, array.shape) for array in model.get_weights()])
model.save(str(folder / "keras1.h5"))
np.savez(str(folder / "keras1.npz"), x=x, **dict(zip(outputs, model.predict(x))))
