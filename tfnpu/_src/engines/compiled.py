"""What the engines that run a compiled step have in common."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import tensorflow as tf

from ..compiler import CompiledStep, Obstacle, Program
from .call import Call, first_steps
from .sequences import Sequences

# Takes the flat state. Returns the outputs, `[steps, batch, width]`, and then the last states.
Runner = Callable[[CompiledStep, Sequences, "list[tf.Tensor]"], "list[tf.Tensor]"]

# With fewer steps, the loop is done before the other engines have set up. An eager call has to
# trace the cell each time, because any of its attributes may have changed.
_FEWEST_STEPS = 4
_FEWEST_EAGER_STEPS = 12


def obstacle(call: Call) -> str | None:
    step = call.compiled()
    return str(step) if isinstance(step, Obstacle) else None


def drawback(call: Call) -> str | None:
    """Why "auto" should take the loop, whatever the cell is."""
    fewest = _FEWEST_EAGER_STEPS if tf.executing_eagerly() else _FEWEST_STEPS
    steps = call.sequences.static_steps
    if steps is not None and steps < fewest:
        return f"fewer than {fewest} steps do not repay a faster engine's set-up"
    return None


def step_of(call: Call) -> CompiledStep:
    step = call.compiled()
    assert isinstance(step, CompiledStep), "ask `obstacle` first"
    return step


def set_shapes(program: Program, sequences: Sequences, results: Sequence[tf.Tensor]) -> None:
    """Give a forward program's results their static shapes."""
    ends = [*program.outputs, *(new for _, new in program.updates)]
    for n, (result, node) in enumerate(zip(results, ends)):
        shape = [sequences.static_batch, program.nodes[node].width]
        result.set_shape([sequences.static_steps, *shape] if n < len(program.outputs) else shape)


def run(call: Call, runner: Runner) -> tuple[Any, Any]:
    step, first, sequences = step_of(call), call.first_step(), call.sequences

    def run_steps(sequences: Sequences, state: Any) -> tuple[Any, Any]:
        results = runner(step, sequences, tf.nest.flatten(state))
        set_shapes(step.program, sequences, results)
        count = len(step.program.outputs)
        # The first state or a weight may fix the batch size where the inputs leave it open.
        for n, (result, leaf) in enumerate(zip(results, tf.nest.flatten(first[2:]))):
            result.set_shape(tf.TensorShape([None] if n < count else []).concatenate(leaf.shape))
        outputs = tf.nest.pack_sequence_as(first.output, results[:count])
        return outputs, tf.nest.pack_sequence_as(first.new_state, results[count:])

    if step.trace.repeats(first):
        return run_steps(sequences, call.initial_state)
    # As in the loop, the first step is the cell's own first call, and the second is repeated.
    output, state = call.masked_first_step()
    outputs, last_state = run_steps(sequences.after_first(), state)
    if (sequences.static_steps or 1) == 1:
        outputs, last_state = first_steps(sequences.steps - 1, outputs, last_state, state)
    joined = tf.nest.map_structure(lambda a, b: tf.concat([a[None], b], 0), output, outputs)
    return joined, last_state
