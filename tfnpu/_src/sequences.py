"""The checked, time-major form of a call's `inputs` and `sequence_length`."""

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

    @classmethod
    def from_arguments(cls, inputs: Any, sequence_length: Any, time_major: bool) -> Sequences:
        inputs = tf.nest.map_structure(tf.convert_to_tensor, inputs)
        _check_ranks(tf.nest.flatten(inputs), time_major)
        if not time_major:
            inputs = swap_time_and_batch(inputs)
        leaves = tf.nest.flatten(inputs)
        steps = _shared_size(leaves, 0, "number of steps")
        batch = _shared_size(leaves, 1, "batch size")
        lengths = None if sequence_length is None else _lengths(sequence_length, steps, batch)
        return cls(inputs, steps, batch, lengths)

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
        valid = tf.range(self.steps)[:, None] < self.lengths

        def clean(leaf: tf.Tensor) -> tf.Tensor:
            if not leaf.dtype.is_floating:
                return leaf
            mask = valid[(..., *[None] * (leaf.shape.rank - 2))]
            return tf.compat.v1.where(mask | tf.math.is_finite(leaf), leaf, tf.zeros_like(leaf))

        return tf.nest.map_structure(clean, self.inputs)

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
    return tf.nest.map_structure(
        lambda leaf: tf.transpose(leaf, [1, 0, *range(2, leaf.shape.rank)]), tensors
    )


def _check_ranks(leaves: list[tf.Tensor], time_major: bool) -> None:
    layout = "[steps, batch, depth]" if time_major else "[batch, steps, depth]"
    if not leaves:
        raise ValueError(f"`inputs` is empty. Pass a tensor of shape {layout}.")
    for leaf in leaves:
        if leaf.shape.rank is None:
            raise ValueError(
                f"`inputs` must have the shape {layout}, but its rank is unknown. Declare it, "
                "for example with inputs.set_shape([None, None, depth])."
            )
        if leaf.shape.rank < 2:
            raise ValueError(
                f"`inputs` must have the shape {layout}, but has {leaf.shape}. Add the missing "
                "axes with tf.expand_dims."
            )


def _shared_size(leaves: list[tf.Tensor], axis: int, meaning: str) -> int | tf.Tensor:
    sizes = {leaf.shape.as_list()[axis] for leaf in leaves} - {None}
    if len(sizes) > 1:
        raise ValueError(
            f"Every tensor in `inputs` must have the same {meaning}, but they have "
            f"{sorted(sizes)}. Pad them to one size."
        )
    return sizes.pop() if sizes else tf.shape(leaves[0])[axis]


def _lengths(sequence_length: Any, steps: int | tf.Tensor, batch: int | tf.Tensor) -> tf.Tensor:
    lengths = tf.convert_to_tensor(sequence_length, name="sequence_length")
    static_batch = batch if isinstance(batch, int) else None
    if not lengths.shape.is_compatible_with([static_batch]):
        raise ValueError(
            f"`sequence_length` must hold one length for each row, in the shape "
            f"[{static_batch or 'batch'}], but has the shape {lengths.shape}. Pass a vector, and "
            "time_major=False if the first axis of `inputs` is the batch."
        )
    if not (lengths.dtype.is_integer or lengths.dtype.is_floating):
        raise ValueError(
            f"`sequence_length` must hold numbers, but its dtype is {lengths.dtype.name}."
        )
    if static_batch is None or not lengths.shape.is_fully_defined():
        # Fails at run time on a wrong count, which broadcasting would let through.
        lengths = tf.reshape(lengths, [batch])
    return tf.minimum(tf.maximum(tf.cast(lengths, tf.int32), 0), steps)
