"""One copy of the cell for each step, and no control flow."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from .call import Call, masked_step


def obstacle(call: Call) -> str | None:
    if call.sequences.static_steps is None:
        return "it needs the number of steps when the graph is built"
    return None


def run(call: Call) -> tuple[Any, Any]:
    step = masked_step(call)
    state, outputs = call.initial_state, []
    inputs = call.sequences.finite_inputs()
    for time, leaves in enumerate(zip(*map(tf.unstack, tf.nest.flatten(inputs)))):
        output, state = step(time, tf.nest.pack_sequence_as(inputs, list(leaves)), state)
        outputs.append(output)
    return tf.nest.map_structure(lambda *steps: tf.stack(steps), *outputs, check_types=False), state
