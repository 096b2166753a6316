"""Checks a call's inputs, lengths and state, and brings them into the engines' form."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from ..engines.sequences import Sequences, swap_time_and_batch
from .steps import OWN_SCOPE


def as_sequences(inputs: Any, sequence_length: Any, time_major: bool) -> Sequences:
    inputs = tf.nest.map_structure(tf.convert_to_tensor, inputs)
    _check_ranks(tf.nest.flatten(inputs), time_major)
    if not time_major:
        inputs = swap_time_and_batch(inputs)
    leaves = tf.nest.flatten(inputs)
    with tf.name_scope(OWN_SCOPE):
        steps = _shared_size(leaves, 0, "number of steps")
        batch = _shared_size(leaves, 1, "batch size")
        lengths = None if sequence_length is None else _lengths(sequence_length, steps, batch)
    return Sequences(inputs, steps, batch, lengths)


def as_tensors(state: Any) -> Any:
    return tf.nest.map_structure(_as_tensor, state)


def as_state(state: Any, sequences: Sequences) -> Any:
    """Like `static_rnn`, leave Python values for the cell to see, if the call can be unrolled."""
    if not sequences.static_steps or sequences.lengths is not None:
        return as_tensors(state)
    dtypes = {leaf.dtype for leaf in tf.nest.flatten(sequences.inputs)}

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray) and leaf.ndim and leaf.dtype.kind == "f":
            # NumPy's default floats take their dtype from the op that reads them.
            stays = leaf.dtype == np.float64 and tf.float64 not in dtypes
        else:
            stays = leaf is None or isinstance(leaf, (int, float, str, np.ndarray, np.generic))
        return leaf if stays else _as_tensor(leaf)

    return tf.nest.map_structure(convert, state)


def _as_tensor(leaf: Any) -> Any:
    if leaf is None:
        raise ValueError(
            "`initial_state` holds None, which needs a static number of steps and no "
            "`sequence_length`. Put zeros in its place."
        )
    return leaf if isinstance(leaf, tf.TensorArray) else tf.convert_to_tensor(leaf)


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
    # Clip before the cast to int32, which would wrap a large value around.
    if lengths.dtype not in (tf.int32, tf.int64, tf.float64):
        lengths = tf.cast(lengths, tf.float32)  # The type itself may be too narrow for `steps`.
    lengths = tf.minimum(tf.maximum(lengths, 0), tf.cast(steps, lengths.dtype))
    return tf.cast(lengths, tf.int32)
