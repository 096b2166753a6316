"""Masks that follow from the seed and the step, so that a resumed run draws the same."""

from __future__ import annotations

import itertools

import tensorflow as tf

from .config import Config

_LEVELS = 256  # A byte decides each value, so that one costly draw serves four.


class Dropout:
    """Drops nothing, as in translating."""

    def values(self, values: tf.Tensor) -> tf.Tensor:
        return values

    def words(self, embeddings: tf.Tensor) -> tf.Tensor:
        return embeddings


NO_DROPOUT = Dropout()


class StepDropout(Dropout):
    """The dropout of one step on one replica."""

    def __init__(self, config: Config, step: tf.Tensor, replica: tf.Tensor) -> None:
        self._config, self._sites = config, itertools.count()
        self._counter = tf.cast(step, tf.int64) * 2**16 + tf.cast(replica, tf.int64)

    def values(self, values: tf.Tensor) -> tf.Tensor:
        return self._drop(values, self._config.dropout, values.shape[-1])

    def words(self, embeddings: tf.Tensor) -> tf.Tensor:
        return self._drop(embeddings, self._config.word_dropout, 1)

    def _drop(self, values: tf.Tensor, rate: float, width: int) -> tf.Tensor:
        if not rate:
            return values
        dropped = min(max(round(rate * _LEVELS), 1), _LEVELS - 1)
        rows, count = tf.shape(values)[:-1], -(-width // 4)
        # The only stateless random op that an NPU has
        draws = tf.raw_ops.StatelessRandomUniformInt(
            shape=tf.concat([rows, [count]], 0),
            seed=tf.stack([self._config.seed * 2**16 + next(self._sites), self._counter]),
            minval=-(2**31),
            maxval=2**31 - 1,
        )
        levels = tf.reshape(tf.bitcast(draws, tf.uint8), tf.concat([rows, [4 * count]], 0))
        kept = tf.cast(
            (levels if width == 4 * count else levels[..., :width]) >= dropped, tf.float32
        )
        mask = kept * (_LEVELS / (_LEVELS - dropped))
        mask.set_shape([*values.shape[:-1], width])
        return values * mask
