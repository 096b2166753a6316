"""Five models as Keras's guides build them. Only the module that `layers` names changes."""

import numpy as np
import pytest

from .. import harness
from . import twins
from .twins import keras

pytestmark = [twins.needs_keras_3, twins.ignore_lost_masks]

# The last batch is smaller, so `fit` cannot know the batch size.
ROWS, BATCH, STEPS, WORDS = 10, 4, 7, 11


def words(seed, steps=STEPS, padded=True):
    rng = np.random.RandomState(seed)
    lengths = rng.randint(1, steps + 1, (ROWS, 1)) if padded else steps
    return rng.randint(1, WORDS, (ROWS, steps)) * (np.arange(steps) < lengths)


def masked_bidirectional_classifier(layers):
    inputs = keras.Input((None,), dtype="int32")
    x = layers.Embedding(WORDS, 3, mask_zero=True)(inputs)
    x = layers.Bidirectional(layers.LSTM(5, return_sequences=True))(x)
    x = layers.Bidirectional(layers.GRU(6))(x)
    model = keras.Model(inputs, layers.Dense(1, activation="sigmoid")(x))
    # `pad_sequences` pads on the left.
    return model, "binary_crossentropy", words(0)[:, ::-1], np.arange(ROWS) % 2


def stateful_character_model(layers):
    model = keras.Sequential(
        [
            keras.Input((STEPS,), batch_size=BATCH, dtype="int32"),
            layers.Embedding(WORDS, 3),
            layers.GRU(5, return_sequences=True, stateful=True),
            layers.Dense(WORDS, activation="softmax"),
        ]
    )
    text = words(0, STEPS + 1, padded=False)[: 2 * BATCH]
    return model, "sparse_categorical_crossentropy", text[:, :-1], text[:, 1:]


def seq2seq(layers):
    source, target = (keras.Input((None,), dtype="int32") for _ in range(2))
    embedded = layers.Embedding(WORDS, 3, mask_zero=True)(source)
    _, *state = layers.LSTM(5, return_state=True)(embedded)
    decoder = layers.LSTM(5, return_sequences=True, return_state=True)
    x, _, _ = decoder(layers.Embedding(WORDS, 6, mask_zero=True)(target), initial_state=state)
    model = keras.Model([source, target], layers.Dense(WORDS, activation="softmax")(x))
    text = words(1, STEPS + 2)
    return model, "sparse_categorical_crossentropy", [words(0), text[:, :-1]], text[:, 1:]


def forecaster_with_recurrent_dropout(layers):
    inputs = keras.Input((STEPS, 3))
    x = layers.GRU(5, recurrent_dropout=0.5, return_sequences=True)(inputs)
    x = layers.LSTM(6, recurrent_dropout=0.25)(x)
    model = keras.Model(inputs, layers.Dense(1)(layers.Dropout(0.5)(x)))
    return (model, "mse", *harness.random_arrays((ROWS, STEPS, 3), (ROWS, 1)))


def ctc_model(layers):
    image = keras.Input((2 * STEPS, 6, 1))
    x = layers.MaxPooling2D()(layers.Conv2D(3, 3, activation="relu", padding="same")(image))
    x = layers.Reshape((STEPS, 9))(x)
    x = layers.Bidirectional(layers.LSTM(5, return_sequences=True, dropout=0.25))(x)
    model = keras.Model(image, layers.Dense(WORDS)(x))
    (images,) = harness.random_arrays((ROWS, 2 * STEPS, 6, 1))
    return model, keras.losses.CTC(), images, words(0, 3, padded=False)


MODELS = [
    masked_bidirectional_classifier,
    stateful_character_model,
    seq2seq,
    forecaster_with_recurrent_dropout,
    ctc_model,
]


@pytest.mark.parametrize("build", MODELS)
def test_loads_the_originals_weights_and_trains_as_it_does(build, tmp_path):
    assert twins.compare_training(build, tmp_path, BATCH) == {"native"}
