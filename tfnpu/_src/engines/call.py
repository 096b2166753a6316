"""What an engine is given, and the masked step that the general engines share."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable

import tensorflow as tf

from ..cells import protocol
from .sequences import Sequences


@dataclasses.dataclass(frozen=True)
class Call:
    """One direction of an RNN, with checked arguments and at least one step."""

    cell: Any
    sequences: Sequences
    initial_state: Any
    training: Any
    on_npu: bool


def masked_step(call: Call) -> Callable[[Any, Any, Any], tuple[Any, Any]]:
    """`(time, inputs, state) -> (output, state)`, where ended rows give zeros and keep their state.

    The first call creates the cell's variables, and later ones reuse them as in `static_rnn`.
    """
    step = protocol.step_function(call.cell, call.training)
    lengths = call.sequences.lengths
    scope = tf.compat.v1.get_variable_scope()

    def masked(time: Any, inputs: Any, state: Any) -> tuple[Any, Any]:
        output, new_state = step(inputs, state)
        scope.reuse_variables()
        if lengths is None:
            return output, new_state
        running = time < lengths
        output = tf.nest.map_structure(lambda new: _pick(running, new, tf.zeros_like(new)), output)
        return output, keep_state(running, new_state, state)

    return masked


def keep_state(running: tf.Tensor, new_state: Any, old_state: Any) -> Any:
    """`new_state` in the running rows and `old_state` in the rest, in the new one's structure."""
    new_leaves, old_leaves = tf.nest.flatten(new_state), tf.nest.flatten(old_state)
    if len(new_leaves) != len(old_leaves):
        raise ValueError(
            f"The cell was given a state of {len(old_leaves)} tensors and returned one of "
            f"{len(new_leaves)}. Give `initial_state` the structure of the cell's `state_size`."
        )
    kept = [_pick(running, new, old) for new, old in zip(new_leaves, old_leaves)]
    return tf.nest.pack_sequence_as(new_state, kept)


def _pick(running: tf.Tensor, new: Any, old: Any) -> Any:
    if isinstance(new, tf.TensorArray):
        return new
    new = tf.convert_to_tensor(new)
    if new.shape.rank == 0:
        # A scalar, such as a step count, belongs to no row. It advances while any row does.
        running = tf.reduce_any(running)
    # The v1 op takes a vector as a choice of rows. The cast is for cells in mixed precision.
    return tf.compat.v1.where(running, new, tf.cast(old, new.dtype))
