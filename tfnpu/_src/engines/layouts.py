"""The ways to lay a padded batch out for the GRU passes."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from .sequences import Sequences


class Padded:
    """Every row at every step, so all shapes are static. The padding is computed and dropped."""

    def __init__(self, sequences: Sequences) -> None:
        self._sequences = sequences
        self.counts = tf.convert_to_tensor(sequences.steps, tf.int32)

    def rows(self, inputs: tf.Tensor) -> tf.Tensor:
        # The padding may hold NaN, which a zero gradient would not cancel.
        return tf.reshape(self._zero_padding(inputs), [-1, inputs.shape.as_list()[-1]])

    def first_state(self, state: tf.Tensor) -> tf.Tensor:
        return state

    def outputs(self, rows: tf.Tensor) -> tf.Tensor:
        return self._zero_padding(tf.reshape(rows, self._shape(rows)))

    def _shape(self, rows: tf.Tensor) -> list[Any]:
        return [self._sequences.steps, self._sequences.batch, rows.shape.as_list()[-1]]

    def _zero_padding(self, values: tf.Tensor) -> tf.Tensor:
        if self._sequences.lengths is None:
            return values
        valid = tf.range(self._sequences.steps)[:, None] < self._sequences.lengths
        rows = tf.reshape(values, [-1, values.shape.as_list()[-1]])
        rows = tf.compat.v1.where(tf.reshape(valid, [-1]), rows, tf.zeros_like(rows))
        return tf.reshape(rows, self._shape(rows))


class Packed(Padded):
    """Only the rows that are still running, longest first, so padding costs nothing."""

    def __init__(self, sequences: Sequences) -> None:
        super().__init__(sequences)
        lengths, self._order = tf.math.top_k(sequences.lengths, sequences.batch)
        # At least one step, if only of no rows.
        running = tf.range(tf.maximum(tf.reduce_max(lengths), 1))[:, None] < lengths
        self.counts = tf.reduce_sum(tf.cast(running, tf.int32), 1)
        time, rank = tf.unstack(tf.cast(tf.where(running), tf.int32), axis=1)
        self._places = tf.stack([time, tf.gather(self._order, rank)], 1)

    def rows(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.gather_nd(inputs, self._places)

    def first_state(self, state: tf.Tensor) -> tf.Tensor:
        return tf.gather_nd(state, tf.reshape(self._order[: self.counts[0]], [-1, 1]))

    def outputs(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.scatter_nd(self._places, rows, self._shape(rows))


class WholeBatch(Padded):
    """For passes that take the batch as it is, and its lengths as `counts`."""

    def __init__(self, sequences: Sequences) -> None:
        lengths = sequences.lengths
        self.counts = tf.fill([sequences.batch], sequences.steps) if lengths is None else lengths

    def rows(self, inputs: tf.Tensor) -> tf.Tensor:
        return inputs

    def outputs(self, rows: tf.Tensor) -> tf.Tensor:
        return rows
