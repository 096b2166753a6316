"""The models that are exported, their inputs, and Keras's twin of each where there is one."""

import numpy as np
import tensorflow as tf

import tfnpu

from .. import harness

keras = tf.keras
BATCH, STEPS, DEPTH, UNITS = 3, 17, 5, 4  # With these, a tf.function that is called takes XLA.


class Loop(keras.layers.Layer):
    """The bare loop. A row's length is the number of its steps that the mask keeps."""

    def __init__(self, cell, engine):
        super().__init__()
        self.cell, self.engine = cell, engine

    def build(self, shape):
        self.cell.build((None, shape[-1]))

    def call(self, x, mask=None):
        lengths = None if mask is None else tf.reduce_sum(tf.cast(mask, tf.int32), 1)
        outputs, state = tfnpu.npu_dynamic_rnn(
            self.cell, x, None, x.dtype, lengths, time_major=False, engine=self.engine
        )
        return outputs + tf.nest.flatten(state)[-1][:, None]

    def compute_mask(self, x, mask=None):
        return None

    def compute_output_shape(self, shape):
        return (*shape[:2], UNITS)


def _summing(x):
    return tf.tanh(tf.cumsum(x, 1))  # The compiler has no cumsum.


# Each takes a module of layers and the argument that names the engine.
TWINS = {
    "LSTM": lambda layers, **engine: layers.LSTM(UNITS, return_sequences=True, **engine),
    "GRU": lambda layers, **engine: layers.GRU(UNITS, dropout=0.2, **engine),
    "SimpleRNN": lambda layers, **engine: layers.SimpleRNN(
        UNITS, return_sequences=True, go_backwards=True, **engine
    ),
    "RNN": lambda layers, **engine: layers.RNN(
        [keras.layers.GRUCell(6, reset_after=False), keras.layers.LSTMCell(UNITS)], **engine
    ),
    "Bidirectional": lambda layers, **engine: keras.layers.Bidirectional(
        layers.GRU(UNITS, return_sequences=True, **engine)
    ),
}
OTHERS = {
    "tfnpu.GRU": lambda engine: tfnpu.GRU(UNITS, engine=engine),
    "tfnpu.GRU stack": lambda engine: tfnpu.GRU(
        UNITS, num_layers=2, bidirectional=True, return_sequences=True, engine=engine
    ),
    "loop": lambda engine: Loop(keras.layers.LSTMCell(UNITS), engine),
    "loop uncompiled": lambda engine: Loop(keras.layers.SimpleRNNCell(UNITS, _summing), engine),
}


def model(name, engine, masked, shape):
    """A model with seeded weights. The engine "keras" stands for Keras's own layer."""
    if name in OTHERS:
        layer = OTHERS[name](engine)
    elif engine == "keras":
        layer = TWINS[name](keras.layers)
    else:
        layer = TWINS[name](tfnpu.layers, engine=engine)
    inputs = keras.Input((shape[1], DEPTH), shape[0])
    built = keras.Model(inputs, layer(keras.layers.Masking()(inputs) if masked else inputs))
    built.set_weights(harness.random_arrays(*[w.shape for w in built.get_weights()], seed=3))
    return built


def reference(name, masked, shape):
    return model(name, "loop" if name in OTHERS else "keras", masked, shape)


def batches(shape):
    """Inputs with gaps, left padding and an empty row, then with no full row, and no step left."""
    sizes = [(BATCH, STEPS), (2, 7), (4, 1), (1, 6)]
    shapes = [(shape[0] or rows, shape[1] or steps, DEPTH) for rows, steps in sizes]
    gaps, short, plain, empty = harness.random_arrays(*shapes)
    gaps[0, 1::3] = gaps[1, :2] = gaps[2] = 0
    short[:, -2:] = short[1, 3:] = 0
    return [gaps, short, plain, np.zeros_like(empty)]
