"""Build and train versions of the word model, and measure them."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from .corpus import BATCH_SIZE, STEPS, Corpus

UNITS = 200


class Trainer:
    """One version of the model in a graph of its own, and the record of its steps."""

    def __init__(self, model_class: Any, corpus: Corpus) -> None:
        start = time.perf_counter()
        with tf.Graph().as_default() as graph:
            tf.set_random_seed(0)
            self._model = model_class(corpus.vocabulary_size, STEPS, UNITS)
            self._variables = {weight.name: weight for weight in tf.trainable_variables()}
        self.build_seconds = time.perf_counter() - start
        definition = graph.as_graph_def()
        bodies = definition.library.function
        self.graph_size = len(definition.node) + sum(len(body.node_def) for body in bodies)
        self.losses: list[float] = []
        self._batches = corpus.batches()
        self._state = tf.nest.map_structure(
            lambda _: np.zeros([BATCH_SIZE, UNITS], np.float32), self._model.initial_state
        )

    def weights(self) -> dict[str, Any]:
        """By name, as a checkpoint has them."""
        return dict(self._model.session.run(self._variables))

    def load(self, weights: dict[str, Any]) -> None:
        for name, variable in self._variables.items():
            variable.load(weights[name], self._model.session)

    def step(self, keep_prob: float) -> None:
        loss, self._state = self._model.train(*next(self._batches), self._state, keep_prob)
        self.losses.append(float(loss))


def largest_difference(one: Trainer, other: Trainer) -> float:
    """Over the loss of every step and every trained weight. NaN if any of them is NaN."""
    ours, theirs = one.weights(), other.weights()
    pairs = [(one.losses, other.losses), *((ours[name], theirs[name]) for name in ours)]
    return float(np.max([np.abs(np.subtract(*pair)).max() for pair in pairs]))
