"""Turns any Keras mask, with left padding or gaps too, into the lengths that the loops take."""

from __future__ import annotations

import tensorflow as tf


class Compaction:
    """Moves each row's valid steps to its front, and results back. All tensors are time-major."""

    def __init__(self, mask: tf.Tensor) -> None:
        valid = tf.cast(mask, tf.int32)
        self.lengths = tf.reduce_sum(valid, 0)
        # Masked steps go to the padding, so they come back as zeros.
        masked_times = self.lengths + tf.cumsum(1 - valid, exclusive=True)
        times = tf.compat.v1.where(mask, tf.cumsum(valid, exclusive=True), masked_times)
        rows = tf.zeros_like(times) + tf.range(tf.shape(times)[1])
        self._places = tf.stack([times, rows], -1)

    def compact(self, values: tf.Tensor) -> tf.Tensor:
        moved = tf.scatter_nd(self._places, values, tf.shape(values))
        moved.set_shape(values.shape)
        return moved

    def restore(self, values: tf.Tensor) -> tf.Tensor:
        moved = tf.gather_nd(values, self._places)
        moved.set_shape(values.shape)
        return moved
