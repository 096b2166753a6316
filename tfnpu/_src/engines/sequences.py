"""A batch of sequences as the engines take it: time-major, with lengths."""

from __future__ import annotations

import dataclasses
from typing import Any

import tensorflow as tf


@dataclasses.dataclass(frozen=True)
class Sequences:
    """A batch of padded sequences.

    Attributes:
        inputs: A tensor `[steps, batch, ...]`, or a nest of them.
        steps, batch: Ints where the graph knows them, else scalar tensors.
        lengths: int32 `[batch]`, within `0..steps`, or None if every row is full.
    """

    inputs: Any
    steps: int | tf.Tensor
    batch: int | tf.Tensor
    lengths: tf.Tensor | None

    @property
    def static_steps(self) -> int | None:
        return self.steps if isinstance(self.steps, int) else None

    @property
    def static_batch(self) -> int | None:
        return self.batch if isinstance(self.batch, int) else None

    def reverse(self, tensors: Any) -> Any:
        """Reverse each row of time-major `tensors` within its length; the padding stays last."""
        if self.lengths is None:
            return tf.nest.map_structure(lambda leaf: tf.reverse(leaf, [0]), tensors)
        return tf.nest.map_structure(
            lambda leaf: tf.reverse_sequence(leaf, self.lengths, seq_axis=0, batch_axis=1), tensors
        )

    def finite_inputs(self) -> Any:
        """The inputs, with zeros for NaN and infinity in the padding.

        Masking a step's result does not keep these out of the weights' gradients. Finite padding
        stays, because a cell that mixes rows, or has a pole at zero, would notice the change.
        """
        if self.lengths is None:
            return self.inputs
        valid = self.running()

        def clean(leaf: tf.Tensor) -> tf.Tensor:
            if not leaf.dtype.is_floating:
                return leaf
            mask = valid[(..., *[None] * (leaf.shape.rank - 2))]
            return tf.compat.v1.where(mask | tf.math.is_finite(leaf), leaf, tf.zeros_like(leaf))

        return tf.nest.map_structure(clean, self.inputs)

    def first_inputs(self) -> Any:
        """The first step of `finite_inputs`."""
        first = tf.nest.map_structure(lambda leaf: leaf[:1], self.inputs)
        inputs = dataclasses.replace(self, inputs=first, steps=1).finite_inputs()
        return tf.nest.map_structure(lambda leaf: tf.squeeze(leaf, 0), inputs)

    def after_first(self) -> Sequences:
        """The other steps. If there are none, the first again, so that there always is one."""
        minimum = min if isinstance(self.steps, int) else tf.minimum
        start = minimum(self.steps - 1, 1)
        inputs = tf.nest.map_structure(lambda leaf: leaf[start:], self.inputs)
        lengths = None if self.lengths is None else tf.maximum(self.lengths - 1, 0)
        return Sequences(inputs, self.steps - start, self.batch, lengths)

    def running(self) -> tf.Tensor:
        """`[steps, batch]`: whether a row has that step."""
        if self.lengths is None:
            return tf.fill([self.steps, self.batch], True)
        return tf.range(self.steps)[:, None] < self.lengths

    def zero_padding(self, values: tf.Tensor) -> tf.Tensor:
        """`values`, `[steps, batch, width]`, with zeros past each row's length."""
        if self.lengths is None:
            return values
        return tf.compat.v2.where(self.running()[:, :, None], values, tf.zeros_like(values))

    def last(self, states: tf.Tensor, initial: tf.Tensor) -> tf.Tensor:
        """Each row's last one of every step's `states`, or `initial` for a row with no steps."""
        if self.lengths is None:
            return states[-1]
        places = tf.stack([tf.maximum(self.lengths - 1, 0), tf.range(self.batch)], 1)
        state = tf.compat.v1.where(self.lengths > 0, tf.gather_nd(states, places), initial)
        state.set_shape(initial.shape)
        return state

    def with_a_step(self) -> Sequences:
        """The same batch, with one step of zeros added if it has no steps at all."""
        steps = 1 if self.static_steps == 0 else tf.maximum(self.steps, 1)

        def pad(leaf: tf.Tensor) -> tf.Tensor:
            shape = tf.concat([[steps - self.steps], tf.shape(leaf)[1:]], 0)
            padded = tf.concat([leaf, tf.zeros(shape, leaf.dtype)], 0)
            padded.set_shape([steps if isinstance(steps, int) else None, *leaf.shape.as_list()[1:]])
            return padded

        return dataclasses.replace(
            self, inputs=tf.nest.map_structure(pad, self.inputs), steps=steps
        )


def swap_time_and_batch(tensors: Any) -> Any:
    def swap(leaf: tf.Tensor) -> tf.Tensor:
        rank = leaf.shape.rank  # A cell's scalar output has a time axis and no batch.
        return leaf if rank == 1 else tf.transpose(leaf, [1, 0, *range(2, rank)])

    return tf.nest.map_structure(swap, tensors)
