"""A GRU's forward and backward pass over padded rows.

Only the product with the state has to wait for the step before. So the loops hold that product
alone, and the input projection and each weight's gradient are one large product for all steps.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import tensorflow as tf

from ..equations import gru_step, gru_step_gradient


class Operands(NamedTuple):
    """The differentiable arguments of a GRU. Columns are in the order reset, update, candidate."""

    inputs: tf.Tensor  # [steps, batch, depth]
    state: tf.Tensor  # [batch, units]
    input_kernel: tf.Tensor  # [depth, 3 units]
    state_kernel: tf.Tensor  # [units, 3 units]
    input_bias: tf.Tensor  # [3 units]
    state_bias: tf.Tensor  # [units], for the candidate


def forward(operands: Operands, lengths: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor, Any]:
    """Returns the outputs, the last state, and what `backward` needs."""
    steps, batch, units = _sizes(operands)
    projected = tf.matmul(_input_rows(operands, lengths), operands.input_kernel)
    projected = tf.reshape(
        tf.nn.bias_add(projected, operands.input_bias), [steps, batch, 3 * units]
    )

    def body(time: tf.Tensor, state: tf.Tensor, records: list[Any]) -> tuple[Any, ...]:
        input_gates, from_input = tf.split(tf.gather(projected, time), [2 * units, units], 1)
        recalled = tf.matmul(state, operands.state_kernel)
        state_gates, from_state = tf.split(recalled, [2 * units, units], 1)
        from_state = tf.nn.bias_add(from_state, operands.state_bias)
        step = gru_step(state, input_gates + state_gates, from_input, from_state)
        new_state = _in_running_rows(time, lengths, step.state, state)
        values = (new_state, from_state, step.reset, step.update, step.candidate)
        return time + 1, new_state, [array.write(time, v) for array, v in zip(records, values)]

    records = [_array_of(operands.state, steps) for _ in range(5)]
    _, state, records = tf.while_loop(
        lambda time, *_: time < steps, body, (0, operands.state, records), maximum_iterations=steps
    )
    saved = [array.stack() for array in records]
    return _zero_padding(saved[0], lengths), state, saved


def backward(
    operands: Operands, lengths: tf.Tensor | None, saved: Any, d_outputs: Any, d_state: Any
) -> Operands:
    """The gradient of each operand, given those of the outputs and the last state."""
    steps, _, units = _sizes(operands)
    states, *gates = saved
    recorded = [tf.concat([operands.state[None], states[:-1]], 0), *gates]
    transposed_kernel = tf.transpose(operands.state_kernel)

    def body(time: tf.Tensor, d_state: tf.Tensor, d_steps: Any) -> tuple[Any, ...]:
        upstream = d_state + tf.gather(d_outputs, time)
        step = gru_step_gradient(upstream, *(tf.gather(values, time) for values in recorded))
        d_recalled = tf.concat([step.reset_logits, step.update_logits, step.from_state], 1)
        d_earlier = step.state + tf.matmul(d_recalled, transposed_kernel)
        d_earlier = _in_running_rows(time, lengths, d_earlier, d_state)
        return time - 1, d_earlier, d_steps.write(time, upstream)

    _, d_state, d_steps = tf.while_loop(
        lambda time, *_: time >= 0,
        body,
        (
            steps - 1,
            tf.reshape(d_state, tf.shape(operands.state)),
            _array_of(operands.state, steps),
        ),
        maximum_iterations=steps,
    )
    rows = [
        tf.reshape(v, [-1, units]) for v in (_zero_padding(d_steps.stack(), lengths), *recorded)
    ]
    step = gru_step_gradient(*rows)
    d_projected = tf.concat([step.reset_logits, step.update_logits, step.from_input], 1)
    d_recalled = tf.concat([step.reset_logits, step.update_logits, step.from_state], 1)
    d_inputs = tf.matmul(d_projected, operands.input_kernel, transpose_b=True)
    return Operands(
        inputs=tf.reshape(d_inputs, tf.shape(operands.inputs)),
        state=d_state,
        input_kernel=tf.matmul(_input_rows(operands, lengths), d_projected, transpose_a=True),
        state_kernel=tf.matmul(rows[1], d_recalled, transpose_a=True),
        input_bias=tf.reduce_sum(d_projected, 0),
        state_bias=tf.reduce_sum(step.from_state, 0),
    )


def _sizes(operands: Operands) -> tuple[Any, Any, Any]:
    known = [*operands.inputs.shape.as_list()[:2], operands.state.shape.as_list()[1]]
    shape = tf.shape(operands.inputs)
    steps, batch = (shape[axis] if known[axis] is None else known[axis] for axis in (0, 1))
    return steps, batch, known[2]


def _input_rows(operands: Operands, lengths: tf.Tensor | None) -> tf.Tensor:
    # The padding may hold NaN, which a zero gradient would not cancel.
    inputs = _zero_padding(operands.inputs, lengths)
    return tf.reshape(inputs, [-1, operands.input_kernel.shape.as_list()[0]])


def _zero_padding(values: tf.Tensor, lengths: tf.Tensor | None) -> tf.Tensor:
    if lengths is None:
        return values
    valid = tf.range(tf.shape(values)[0])[:, None] < lengths
    return tf.compat.v2.where(valid[:, :, None], values, tf.zeros([], values.dtype))


def _in_running_rows(time: Any, lengths: Any, new: tf.Tensor, old: tf.Tensor) -> tf.Tensor:
    result = new if lengths is None else tf.compat.v1.where(time < lengths, new, old)
    result.set_shape(old.shape)
    return result


def _array_of(state: tf.Tensor, steps: Any) -> tf.TensorArray:
    return tf.TensorArray(state.dtype, size=steps, element_shape=state.shape)
