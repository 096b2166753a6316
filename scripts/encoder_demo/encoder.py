"""A sentence encoder as TensorFlow 1 code writes it, with one copy of the cell for each word."""

from __future__ import annotations

import tensorflow as tf

from tfnpu import CudnnCompatibleGRUCell


class Encoder:
    """Reads a sentence and, after each word, scores every word as the next one."""

    def __init__(self, vocabulary_size: int, units: int) -> None:
        self.embedding = tf.Variable(tf.random.normal([vocabulary_size, units]))
        self.projection = tf.Variable(tf.random.normal([units, vocabulary_size], stddev=0.1))
        self.cell = CudnnCompatibleGRUCell(units)
        self.cell(tf.zeros([1, units]), tf.zeros([1, units]))  # Makes its weights.

    @property
    def weights(self) -> list[tf.Variable]:
        return [self.embedding, self.projection, *self.cell.weights]

    def __call__(self, words: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """Map word numbers `[T, batch]` to logits `[T, batch, vocabulary_size]`."""
        embedded = tf.gather(self.embedding, words)
        steps = tf.unstack(embedded, axis=0)
        outputs, _ = tf.compat.v1.nn.static_rnn(
            self.cell,
            steps,
            dtype=tf.float32,
            sequence_length=lengths,
        )
        outputs = tf.stack(outputs, axis=0)
        return tf.tensordot(outputs, self.projection, axes=1)
