"""`tfnpu.layers.RNN` runs any cell, on Keras's loop wherever ours might give other numbers."""

import numpy as np
import pytest
import tensorflow as tf

import tfnpu
from tests.markers import thorough

from . import twins
from .twins import UNITS, keras

pytestmark = [twins.needs_keras_3, twins.ignore_lost_masks]


class Plain(keras.layers.Layer):
    """Its output is neither of its states, and has a width of its own."""

    def __init__(self):
        super().__init__()
        self.state_size, self.output_size = [UNITS, 2], UNITS + 2
        self.dense = keras.layers.Dense(UNITS + 2)

    def build(self, shape):
        self.dense.build((None, shape[-1] + UNITS + 2))

    def call(self, inputs, states, training=False):
        values = self.change(self.dense(tf.concat([inputs, *states], 1)), training)
        return 2 * values, [tf.tanh(values[:, :UNITS]), tf.sigmoid(values[:, UNITS:])]

    def change(self, values, training):
        return values * (0.5 if training else 1.0)


class MixesRows(Plain):
    def change(self, values, training):
        return values - tf.reduce_mean(values, 0)


class AddsLoss(Plain):
    def change(self, values, training):
        self.add_loss(tf.reduce_sum(values))
        return values


class Draws(Plain):
    def change(self, values, training):
        return values + tf.random.uniform(tf.shape(values))


class DrawsInPython(Plain):
    def change(self, values, training):
        return values + np.random.rand()


class DrawsFromKerassSeed(Plain):
    def change(self, values, training):
        return keras.random.dropout(values, 0.3)


class Counts(Plain):
    calls = 0

    def change(self, values, training):
        self.calls += 1
        return values + 0.01 * self.calls


class Holds(Plain):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def build(self, shape):
        super().build(shape)
        self.inner.build((None, UNITS + 2))

    def change(self, values, training):
        return self.inner(values, training=training)


class Wraps(keras.layers.Layer):
    """Keras does not see the cell inside, which draws its dropout masks at its first call."""

    def __init__(self):
        super().__init__()
        self.state_size = UNITS
        self.inner = keras.layers.GRUCell(UNITS, dropout=0.3, recurrent_dropout=0.3)

    def build(self, shape):
        self.inner.build(shape)

    def call(self, inputs, states, training=False):
        return self.inner(inputs, states, training=training)


def stack():
    return [
        keras.layers.LSTMCell(4, dropout=0.3),
        keras.layers.GRUCell(UNITS, recurrent_dropout=0.3),
    ]


def patched():
    cell = keras.layers.GRUCell(UNITS)
    call = cell.call
    cell.call = lambda x, states, training=False: call(x - tf.reduce_mean(x, 0), states)
    return cell


# Each cell, and whether it must take Keras's loop.
CELLS = {
    "plain": (Plain, False),
    "layer_norm": (lambda: Holds(keras.layers.LayerNormalization()), False),
    "ours": (lambda: tfnpu.CudnnCompatibleGRUCell(UNITS), False),
    "stack": (stack, False),
    "own_activation": (lambda: keras.layers.GRUCell(UNITS, lambda x: tf.tanh(2 * x)), False),
    "activation_mixes_rows": (
        lambda: keras.layers.GRUCell(UNITS, lambda x: tf.nn.softmax(x, 0)),
        True,
    ),
    "tensorflows_activation_mixes_rows": (
        lambda: keras.layers.GRUCell(UNITS, tf.nn.l2_normalize),
        True,
    ),
    "patched": (patched, True),
    "mixes_rows": (MixesRows, True),
    "adds_loss": (AddsLoss, True),
    "regularized": (lambda: keras.layers.GRUCell(UNITS, activity_regularizer="l2"), True),
    "draws": (Draws, True),
    "draws_in_python": (DrawsInPython, True),
    "counts": (Counts, True),
    "dropout_layer": (lambda: Holds(keras.layers.Dropout(0.3)), True),
    "batch_norm": (lambda: Holds(keras.layers.BatchNormalization()), True),
    "wraps": (Wraps, True),
}


@pytest.mark.parametrize("mode", ["eager", pytest.param("function", marks=thorough)])
@pytest.mark.parametrize("name", CELLS)
def test_matches_keras(name, mode):
    make_cell, needs_keras = CELLS[name]

    def make(layers):
        return layers.RNN(make_cell(), return_sequences=True, return_state=True)

    taken = twins.compare(make, mode, masked=True, steps=3 if needs_keras else twins.STEPS)
    assert ("keras" in taken) == needs_keras


@pytest.mark.filterwarnings("ignore:The object being serialized includes a `lambda`")
def test_a_loaded_lambda_is_not_taken_for_kerass_own_activation():
    saved = keras.utils.serialize_keras_object(lambda x: x - x[:1])
    activation = keras.utils.deserialize_keras_object(saved, safe_mode=False)

    def make(layers):
        return layers.SimpleRNN(UNITS, activation)

    assert twins.compare(make, "eager", masked=True, steps=3) == {"keras"}


def test_a_draw_from_kerass_global_seed_leaves_later_draws_as_they_were():
    def run(layers):
        twins.forget_names()
        keras.utils.set_random_seed(0)
        outputs = layers.RNN(DrawsFromKerassSeed())(twins.X[:, :3])
        return outputs, keras.random.normal([2]), keras.initializers.RandomNormal()([2])

    twins.harness.assert_close(run(tfnpu.layers), run(keras.layers))


def test_a_cell_that_builds_at_its_first_call_takes_our_loop_afterwards():
    class Late(Plain):
        def build(self, shape):
            pass

    layer = tfnpu.layers.RNN(Late())
    with twins.loops_taken() as taken:
        first, second = layer(twins.X), layer(twins.X)
    assert [each == "keras" for each in taken] == [True, False]
    twins.harness.assert_close(second, first)
