"""One copy of the cell for each step, and no control flow."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from .call import Call


def obstacle(call: Call) -> str | None:
    if call.sequences.static_steps is None:
        return "it needs the number of steps when the graph is built"
    return None


def necessity(call: Call) -> str | None:
    """Why no other engine would compute what `static_rnn` does, if this one can run."""
    if obstacle(call) is not None:
        return None
    old, new = tf.nest.flatten(call.initial_state), tf.nest.flatten(call.first_step().new_state)
    if any(map(_is_python_value, old + new)):
        if call.sequences.lengths is not None:  # Masking makes a tensor of it on every engine.
            return None
        return "the state holds a Python value, which a loop would turn into a tensor"
    if len(old) != len(new) or any(map(_changes_shape, old, new)):
        return "the state changes its shape, which a loop cannot hold"
    return None


def _is_python_value(leaf: Any) -> bool:
    return not (tf.is_tensor(leaf) or isinstance(leaf, tf.TensorArray))


def _changes_shape(old: Any, new: Any) -> bool:
    if isinstance(old, tf.TensorArray) or isinstance(new, tf.TensorArray):
        return False
    before, after = tf.TensorShape(old.shape), tf.TensorShape(new.shape)
    if not before.rank or before.rank != after.rank:
        return False
    # One row that the first step spreads over the batch keeps its shape from then on.
    start = 1 if before.as_list()[0] == 1 else 0
    return not before[start:].is_compatible_with(after[start:])


def run(call: Call) -> tuple[Any, Any]:
    output, state = call.masked_first_step()
    inputs, outputs = call.sequences.finite_inputs(), [output]
    _, *later = zip(*map(tf.unstack, tf.nest.flatten(inputs)))
    for time, leaves in enumerate(later, 1):
        step_inputs = tf.nest.pack_sequence_as(inputs, list(leaves))
        output, state = call.masked_step(time, step_inputs, state)
        outputs.append(output)
    return tf.nest.map_structure(lambda *steps: tf.stack(steps), *outputs, check_types=False), state
