"""Train versions of the encoder side by side, and measure them."""

from __future__ import annotations

import statistics
import time
from typing import Any, Iterable, Sequence

import tensorflow as tf

from .corpus import Batch

_LEARNING_RATE = 0.5


class Trainer:
    """One encoder, its training step and the record of its steps."""

    def __init__(self, encoder: Any) -> None:
        self.encoder = encoder
        self.losses: list[float] = []
        self._seconds: list[float] = []
        self._function = tf.function(self._descend)

    def step(self, words: tf.Tensor, next_words: tf.Tensor, lengths: tf.Tensor) -> None:
        start = time.perf_counter()
        self.losses.append(float(self._function(words, next_words, lengths)))
        self._seconds.append(time.perf_counter() - start)

    @property
    def first_step_seconds(self) -> float:
        """The step that also builds and compiles the graph."""
        return self._seconds[0]

    @property
    def median_step_seconds(self) -> float:
        return statistics.median(self._seconds[1:])

    def graph_size(self, batch: Batch) -> int:
        """The nodes of a training step, counting those in loop bodies and branches."""
        graph = self._function.get_concrete_function(*_tensors(batch)).graph.as_graph_def()
        return len(graph.node) + sum(len(body.node_def) for body in graph.library.function)

    def _descend(self, words: tf.Tensor, next_words: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        weights = self.encoder.weights
        with tf.GradientTape() as tape:
            logits = self.encoder(words, lengths)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(next_words, logits)
            mask = tf.transpose(tf.sequence_mask(lengths, words.shape[0], tf.float32))
            loss = tf.reduce_sum(losses * mask) / tf.reduce_sum(mask)
        # Plain SGD: Adam divides by a gradient's size, which blows rounding up into a difference.
        for weight, gradient in zip(weights, tape.gradient(loss, weights)):
            weight.assign_sub(_LEARNING_RATE * tf.convert_to_tensor(gradient))
        return loss


def train_together(trainers: Sequence[Trainer], batches: Iterable[Batch]) -> None:
    """Start all from the first one's weights, and take turns so that all meet the same load."""
    for first, *others in zip(*(trainer.encoder.weights for trainer in trainers)):
        for weight in others:
            weight.assign(first)
    for batch in batches:
        tensors = _tensors(batch)
        for trainer in trainers:
            trainer.step(*tensors)


def largest_difference(one: Trainer, other: Trainer) -> float:
    """Over the loss of every step and every trained weight. NaN if any of them is NaN."""
    ours, theirs = (
        tf.concat([trainer.losses, *(tf.reshape(w, [-1]) for w in trainer.encoder.weights)], 0)
        for trainer in (one, other)
    )
    return float(tf.abs(ours - theirs).numpy().max())  # NumPy's max never drops a NaN.


def _tensors(batch: Batch) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    return tf.transpose(batch.words), tf.transpose(batch.next_words), tf.constant(batch.lengths)
