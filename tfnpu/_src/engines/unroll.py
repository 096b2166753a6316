"""One copy of the cell for each step, and no control flow."""

from __future__ import annotations

from typing import Any

from ..steps import stack_steps, unstack_steps
from .call import Call, masked_step


def obstacle(call: Call) -> str | None:
    if call.sequences.static_steps is None:
        return "it needs the number of steps when the graph is built"
    return None


def run(call: Call) -> tuple[Any, Any]:
    step = masked_step(call)
    state, outputs = call.initial_state, []
    for time, inputs in enumerate(unstack_steps(call.sequences.finite_inputs())):
        output, state = step(time, inputs, state)
        outputs.append(output)
    return stack_steps(outputs), state
