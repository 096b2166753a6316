import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from scripts.translator.batches import Batch, pad
from scripts.translator.config import Config
from scripts.translator.dropout import NO_DROPOUT, StepDropout
from scripts.translator.ensemble import Ensemble
from scripts.translator.learner import Learner
from scripts.translator.model import Model
from scripts.translator.vocabulary import START

CONFIG = Config(num_units=6, num_layers=2, batch_size=3, dropout=0.0, clip_norm=0.5)
SOURCES, TARGETS = [[4, 9, 5, 10], [7], [8, 6]], [[5, 12], [4, 6, 7, 9, 11, 8], [10]]


def batch_of(sources, targets, rows=3, width=None):
    return Batch(*map(tf.constant, (*pad(sources, rows, width), *pad(targets, rows, width))))


@pytest.fixture
def model(request):
    model = Model(dataclasses.replace(CONFIG, **getattr(request, "param", {})), 11, 13, "loop")
    random = np.random.RandomState(0)
    for weight in model.weights.values():
        weight.assign(random.normal(0, 0.5, weight.shape).astype(np.float32))
    return model


def test_padding_does_not_change_the_loss(model):
    alone = [model.loss(batch_of([s], [t], 1), 0.1, NO_DROPOUT) for s, t in zip(SOURCES, TARGETS)]
    padded = model.loss(batch_of(SOURCES, TARGETS, 5, 9), 0.1, NO_DROPOUT)
    np.testing.assert_allclose(padded, sum(alone), rtol=1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 2e-2)])
def test_the_loss_and_its_gradients_are_those_of_keras(model, dtype, tolerance):
    batch, weights = batch_of(SOURCES[:1], [[5, 12, 5]], 1), list(model.weights.values())
    with tf.GradientTape(persistent=True) as tape:
        labels, logits = tf.one_hot(batch.target[0], 13), model.force(batch)[0]
        expected = tf.keras.losses.categorical_crossentropy(labels, logits, True, 0.2)
        losses = 0.3 * model.loss(batch, 0.2, NO_DROPOUT, dtype), 0.3 * tf.reduce_sum(expected)
    np.testing.assert_allclose(*losses, rtol=tolerance)
    for pair in zip(*(tape.gradient(loss, weights) for loss in losses)):
        np.testing.assert_allclose(*map(tf.convert_to_tensor, pair), atol=tolerance)


@pytest.mark.parametrize("model", [{}, {"cell": "lstm", "feeding_layers": 2}], indirect=True)
def test_searching_and_training_compute_the_same(model):
    batch = batch_of(SOURCES, TARGETS)
    forced = model.force(batch)[0].numpy().reshape([3, -1, 13])
    memory, states = model.encode(batch.source, batch.source_lengths)
    previous = tf.fill([3, 1], START)
    for time in range(forced.shape[1]):
        scores, states = model.step(memory, previous, states)
        running = time < batch.target_lengths.numpy()
        np.testing.assert_allclose(scores.numpy()[running], forced[running, time], atol=1e-5)
        previous = batch.target[:, time : time + 1]


def test_an_ensemble_searches_with_the_geometric_mean_of_its_members():
    ensemble = Ensemble(dataclasses.replace(CONFIG, ensemble=3), 11, 13, "loop")
    batch = batch_of(SOURCES[1:2], TARGETS[1:2], 1)
    own = np.array([tf.nn.softmax(member.force(batch)[0]) for member in ensemble.members])
    assert np.diff(own, axis=0).any(axis=(1, 2)).all()
    expected = own.prod(0) ** (1 / 3)
    memories, states = ensemble.encode(batch.source, batch.source_lengths)
    for token, row in zip([START, *TARGETS[1]], expected):
        odds, states = ensemble.step(memories, tf.constant([[token]]), states)
        np.testing.assert_allclose(np.exp(odds[0]), row / row.sum(), rtol=1e-4)


def test_a_members_gradient_is_its_share_of_what_it_would_get_alone():
    config, batch = dataclasses.replace(CONFIG, ensemble=2), batch_of(SOURCES, TARGETS)
    ensemble, alone = Ensemble(config, 11, 13, "loop"), Model(config, 11, 13, "loop", member=1)
    with tf.GradientTape() as tape:
        loss = 2 * ensemble.loss(batch, 0.1, NO_DROPOUT) + alone.loss(batch, 0.1, NO_DROPOUT)
    pairs = [(ensemble.weights[f"member_1/{name}"], own) for name, own in alone.weights.items()]
    for pair in tape.gradient(loss, pairs):
        np.testing.assert_allclose(*map(tf.convert_to_tensor, pair), atol=1e-6)


def test_steps_are_adam_on_clipped_gradients(model):
    twin = Model(CONFIG, 11, 13, "loop")
    weights = [twin.weights[name] for name in model.weights]
    for weight, value in zip(weights, model.weights.values()):
        weight.assign(value)
    adam = tf.keras.optimizers.Adam(0.01, beta_2=0.98, epsilon=1e-8, global_clipnorm=0.5)
    learner, batch = (
        Learner(model, CONFIG, tf.distribute.get_strategy()),
        batch_of(SOURCES, TARGETS),
    )
    for number in (1, 2, 3):
        learner.step(batch, tf.constant(number), tf.constant(0.01))
        with tf.GradientTape() as tape:
            loss = twin.loss(batch, CONFIG.label_smoothing, NO_DROPOUT) / 3
        adam.apply_gradients(zip(map(tf.convert_to_tensor, tape.gradient(loss, weights)), weights))
    for name, weight in zip(model.weights, weights):
        np.testing.assert_allclose(model.weights[name], weight, atol=1e-4, err_msg=name)


def test_weight_decay_shrinks_only_the_kernels(model):
    before = {name: weight.numpy() for name, weight in model.weights.items()}
    config = dataclasses.replace(CONFIG, weight_decay=0.5)
    filler = batch_of([], [], width=2)  # No gradient, so Adam changes nothing.
    Learner(model, config, tf.distribute.get_strategy()).step(
        filler, tf.constant(1), tf.constant(0.2)
    )
    for name, weight in model.weights.items():
        factor = 0.9 if name.endswith("kernel") else 1
        np.testing.assert_allclose(weight, factor * before[name], rtol=1e-6, err_msg=name)


def test_dropout_follows_from_the_step(model):
    config = dataclasses.replace(CONFIG, dropout=0.3)
    learner, batch = (
        Learner(model, config, tf.distribute.get_strategy()),
        batch_of(SOURCES, TARGETS),
    )
    losses = [float(learner.step(batch, tf.constant(n), tf.constant(0.0))) for n in (1, 2, 1)]
    assert losses[0] == losses[2] != losses[1]


def test_dropout_keeps_the_mean_and_hides_whole_words():
    config = dataclasses.replace(CONFIG, dropout=0.3, word_dropout=0.1)
    dropout, ones = StepDropout(config, tf.constant(1), tf.constant(0)), tf.ones([90, 100, 6])
    values, words = dropout.values(ones).numpy(), dropout.words(ones).numpy()
    np.testing.assert_allclose([values.mean(), words.mean()], 1, atol=0.015)
    np.testing.assert_allclose([(values == 0).mean(), (words == 0).mean()], [0.3, 0.1], atol=0.015)
    assert np.ptp(values, 2).any()
    assert not np.ptp(words, 2).any()
