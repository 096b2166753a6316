"""Stacks of bidirectional layers, each of which reads both directions of the one below."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow as tf

from .. import compat
from ..loop import drop_in, single_call
from ..loop.dynamic_rnn import npu_bidirectional_dynamic_rnn
from ..loop.steps import stack_steps, unstack_steps

v1 = tf.compat.v1


@compat.skip_autograph
def stack_bidirectional_rnn(
    cells_fw: list[Any],
    cells_bw: list[Any],
    inputs: list[Any],
    initial_states_fw: list[Any] | None = None,
    initial_states_bw: list[Any] | None = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[Any, tuple[Any, ...], tuple[Any, ...]]:
    """Run `static_bidirectional_rnn` for each pair of cells, over a list of steps `[batch, depth]`.

    Returns:
        The last layer's list of outputs, and each layer's last forward and last backward state.
    """
    compat.require_keras_2("stack_bidirectional_rnn")
    layers = _layers(cells_fw, cells_bw, initial_states_fw, initial_states_bw)
    loops = _can_stack(inputs) and _loop_is_equivalent([*cells_fw, *cells_bw], scope)
    run = npu_bidirectional_dynamic_rnn if loops else v1.nn.static_bidirectional_rnn

    def layer(**arguments: Any) -> Any:
        here = v1.get_variable_scope()  # Unlike the dynamic form, this opens no further scope.
        return run(**arguments, dtype=dtype, sequence_length=sequence_length, scope=here)

    outputs, last_fw, last_bw = _run(layer, layers, stack_steps(inputs) if loops else inputs, scope)
    return unstack_steps(outputs) if loops else outputs, last_fw, last_bw


@compat.skip_autograph
def stack_bidirectional_dynamic_rnn(
    cells_fw: list[Any],
    cells_bw: list[Any],
    inputs: Any,
    initial_states_fw: list[Any] | None = None,
    initial_states_bw: list[Any] | None = None,
    dtype: Any = None,
    sequence_length: Any = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Any = None,
    swap_memory: bool = False,
) -> tuple[Any, tuple[Any, ...], tuple[Any, ...]]:
    """Run `bidirectional_dynamic_rnn` for each pair of cells, over a tensor `[batch, T, depth]`.

    Returns:
        The last layer's outputs, with the directions joined, and each layer's last forward and
        last backward state.
    """
    compat.require_keras_2("stack_bidirectional_dynamic_rnn")
    layers = _layers(cells_fw, cells_bw, initial_states_fw, initial_states_bw)

    def layer(**arguments: Any) -> Any:
        outputs, states = drop_in.bidirectional_dynamic_rnn(
            **arguments,
            sequence_length=sequence_length,
            dtype=dtype,
            parallel_iterations=parallel_iterations,
            swap_memory=swap_memory,
            time_major=time_major,
        )
        return (tf.concat(outputs, 2), *states)

    return _run(layer, layers, inputs, scope)


def _layers(cells_fw: Any, cells_bw: Any, states_fw: Any, states_bw: Any) -> list[dict[str, Any]]:
    """Each layer's cells and initial states, as keyword arguments."""
    if not isinstance(cells_fw, list) or not cells_fw:
        raise ValueError(f"`cells_fw` must be a list with a cell for each layer, not {cells_fw!r}.")
    count = len(cells_fw)
    states_fw, states_bw = ([None] * count if s is None else s for s in (states_fw, states_bw))
    others = {"cells_bw": cells_bw, "initial_states_fw": states_fw, "initial_states_bw": states_bw}
    for name, items in others.items():
        if not isinstance(items, list) or len(items) != count:
            raise ValueError(
                f"`{name}` must be a list with an item for each of the {count} cells in "
                f"`cells_fw`, not {items!r}."
            )
    keys = ("cell_fw", "cell_bw", "initial_state_fw", "initial_state_bw")
    return [dict(zip(keys, items)) for items in zip(cells_fw, cells_bw, states_fw, states_bw)]


def _run(
    layer: Callable[..., Any], layers: list[dict[str, Any]], values: Any, scope: Any
) -> tuple[Any, tuple[Any, ...], tuple[Any, ...]]:
    last_states = []
    with v1.variable_scope(scope or "stack_bidirectional_rnn"):
        for index, arguments in enumerate(layers):
            with v1.variable_scope(f"cell_{index}"):
                values, *states = layer(inputs=values, **arguments)
            last_states.append(states)
    forward, backward = zip(*last_states)
    return values, forward, backward


def _can_stack(steps: Any) -> bool:
    if not (isinstance(steps, (list, tuple)) and steps and all(map(tf.is_tensor, steps))):
        return False
    return all(step.shape.rank == 2 for step in steps) and (
        len({(step.dtype, *step.shape.as_list()) for step in steps}) == 1
    )


def _loop_is_equivalent(cells: list[Any], scope: Any) -> bool:
    """Whether it cannot matter how often the cells' Python runs, and which ops surround theirs."""
    return not compat.overrides_gradients() and all(single_call.is_stock(c, scope) for c in cells)
