"""Turns any Keras mask, with left padding or gaps too, into the lengths that the loops take.

A pass over a layer's inputs or outputs costs a good share of its time. So each way is one gather,
which also does the transposing and reversing, and the rest is arithmetic on `[batch, T]` indices.
"""

from __future__ import annotations

import tensorflow as tf


class Compaction:
    """Moves each row's valid steps to its front for a time-major loop, and the results back.

    Args:
        inputs: `[batch, T, depth]`, or time-major.
        mask: `[batch, T]`, boolean.
        time_major: Whether the caller's inputs and outputs have T before the batch.
        backwards: Whether to read the steps from the last. As with Keras's `go_backwards`, the
            outputs then come in the order of reading.
    """

    def __init__(
        self, inputs: tf.Tensor, mask: tf.Tensor, time_major: bool = False, backwards: bool = False
    ) -> None:
        self._inputs, shape = inputs, tf.shape(inputs)
        self._batch, self._steps = (shape[1], shape[0]) if time_major else (shape[0], shape[1])
        # The sum fails at run time on a mask of another size, which the gathers would not notice.
        valid = tf.cast(mask, tf.int32) + tf.zeros([self._batch, self._steps], tf.int32)
        self._valid = tf.reverse(valid, [1]) if backwards else valid
        self._rows = tf.range(self._batch)[:, None]
        self._time_major, self._backwards = time_major, backwards
        self.lengths = tf.reduce_sum(valid, 1)

    def compact(self) -> tf.Tensor:
        """The loop's inputs, `[T, batch, depth]`."""
        # No two keys of a row are equal, since runtimes break ties in different ways.
        keys = self._valid * self._steps - tf.range(self._steps)
        times = tf.math.top_k(keys, self._steps).indices
        if self._backwards:
            times = self._steps - 1 - times
        if self._time_major:
            places = times * self._batch + self._rows
        else:
            places = self._rows * self._steps + times
        return _take(self._inputs, tf.transpose(places), swaps=not self._time_major)

    def restore(self, outputs: tf.Tensor, repeats: bool = False) -> tf.Tensor:
        """The caller's outputs. A masked step has zeros, or if `repeats` the output before it."""
        places = self._output_places(repeats)
        places = tf.transpose(places) if self._time_major else places
        return _take(outputs, places, swaps=not self._time_major)

    def last(self, outputs: tf.Tensor, repeats: bool) -> tf.Tensor:
        """The last step of `restore`."""
        last = tf.gather(_as_matrix(outputs), self._output_places(repeats)[:, -1])
        last.set_shape(outputs.shape[1:])
        return last

    def _output_places(self, repeats: bool) -> tf.Tensor:
        seen = tf.cumsum(self._valid, 1)
        has_output = tf.minimum(seen, 1) if repeats else self._valid
        # A row with a masked step ends in padding, where the loop's output is zero.
        times = has_output * seen + (1 - has_output) * self._steps - 1
        return times * self._batch + self._rows


def _take(values: tf.Tensor, places: tf.Tensor, swaps: bool) -> tf.Tensor:
    first, second, width = values.shape.as_list()
    taken = tf.gather(_as_matrix(values), places)
    taken.set_shape([second, first, width] if swaps else values.shape)
    return taken


def _as_matrix(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [-1, values.shape.as_list()[2] or tf.shape(values)[2]])
