"""One copy of the cell for each step, and no control flow."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from .call import Call


def obstacle(call: Call) -> str | None:
    if call.sequences.static_steps is None:
        return "it needs the number of steps when the graph is built"
    return None


def run(call: Call) -> tuple[Any, Any]:
    output, state = call.masked_first_step()
    inputs, outputs = call.sequences.finite_inputs(), [output]
    _, *later = zip(*map(tf.unstack, tf.nest.flatten(inputs)))
    for time, leaves in enumerate(later, 1):
        step_inputs = tf.nest.pack_sequence_as(inputs, list(leaves))
        output, state = call.masked_step(time, step_inputs, state)
        outputs.append(output)
    return tf.nest.map_structure(lambda *steps: tf.stack(steps), *outputs, check_types=False), state
