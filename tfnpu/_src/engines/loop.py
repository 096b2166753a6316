"""A plain `tf.while_loop` for any cell. This engine defines what the others must compute."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from .. import compat
from . import arrays, unroll
from .call import Call, keep_state


def obstacle(call: Call) -> str | None:
    return None


def run(call: Call) -> tuple[Any, Any]:
    sequences = call.sequences
    if sequences.static_steps == 1:  # Building a body would call the cell a second time.
        return unroll.run(call)
    form = arrays.form_for(call)
    sources = [form.source(leaf) for leaf in tf.nest.flatten(sequences.finite_inputs())]

    # OpenVINO fails on a loop that takes no turn. So it gets a spare one, which is dropped.
    spare_turn = form.lag > 0 and call.has_no_effects()

    def read(place: Any) -> Any:
        return tf.nest.pack_sequence_as(sequences.inputs, [array.read(place) for array in sources])

    first_output, first_state = call.masked_first_step()
    first_leaves = [tf.convert_to_tensor(leaf) for leaf in tf.nest.flatten(first_output)]
    sinks = [form.sink(leaf) for leaf in first_leaves]

    def body(place: tf.Tensor, sinks: list[Any], state: list[Any]) -> tuple[Any, ...]:
        time = place + form.lag if form.lag else place
        old_state = tf.nest.pack_sequence_as(first_state, state)
        output, new_state = call.masked_step(time, read(place), old_state)
        sinks = [array.write(place, leaf) for array, leaf in zip(sinks, tf.nest.flatten(output))]
        return _after(sinks, place + 1), sinks, _with_shapes_of(state, tf.nest.flatten(new_state))

    # Steps past the longest row stay zero. An NPU is safer with no exit that depends on data.
    stops_early = sequences.lengths is not None and not call.on_npu
    end = tf.reduce_max(sequences.lengths) if stops_early else sequences.steps
    stop = tf.maximum(end, 2) if spare_turn else end
    stop = stop - form.lag if form.lag else stop
    _, sinks, state = tf.while_loop(
        lambda place, *_: place < stop,
        body,
        (_after(sinks, tf.constant(1 - form.lag)), sinks, tf.nest.flatten(first_state)),
        maximum_iterations=sequences.steps,
        parallel_iterations=32,
    )
    if spare_turn:
        state = keep_state(tf.greater(end, 1), state, tf.nest.flatten(first_state))
    leaves = [form.stacked(array, first, end) for array, first in zip(sinks, first_leaves)]
    outputs = tf.nest.pack_sequence_as(first_output, leaves)
    return outputs, tf.nest.pack_sequence_as(first_state, state)


def _after(sinks: list[tf.TensorArray], time: tf.Tensor) -> tf.Tensor:
    """Keep a v1 loop's gradient from starting before the outputs are written.

    If they get no gradient, as behind a `stop_gradient`, it needs their shapes to make zeros.
    """
    if not compat.building_session_graph() or compat.control_flow_v2():
        return time
    with tf.control_dependencies([sink.flow for sink in sinks]):
        return tf.identity(time)


def _with_shapes_of(old_state: list[Any], new_state: list[Any]) -> list[Any]:
    """Restore static dimensions that the cell lost, since a loop variable must keep its shape."""
    for old, new in zip(old_state, new_state):
        if not tf.is_tensor(new) or isinstance(new, tf.TensorArray) or tf.executing_eagerly():
            continue
        if not new.shape.is_compatible_with(old.shape):
            raise ValueError(
                f"The cell's state changes shape between steps, from {old.shape} to {new.shape}, "
                "which a loop cannot hold. Give the inputs a static number of steps, and pass "
                'engine="unroll".'
            )
        new.set_shape(old.shape)
    return new_state
