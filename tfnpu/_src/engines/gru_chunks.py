"""The GRU passes in chunks of a fixed number of steps.

XLA compiles once for each shape. One compiled chunk serves sequences of every length.
"""

from __future__ import annotations

from typing import Any, Callable

import tensorflow as tf

from .gru_passes import Operands, Saved

STEPS = 16


def forward(
    chunk_forward: Callable[..., Any], operands: Operands, steps: tf.Tensor
) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """`gru_passes.forward`, through `chunk_forward`. What it saves stays in chunks."""
    inputs = _in_chunks(operands.inputs, operands.state, steps)
    count, chunk_steps = tf.shape(inputs)[0], tf.constant(STEPS)

    def body(index: tf.Tensor, state: tf.Tensor, records: list[Any]) -> tuple[Any, ...]:
        chunk = operands._replace(inputs=inputs[index], state=state)
        outputs, saved = chunk_forward(chunk, chunk_steps)
        records = [array.write(index, v) for array, v in zip(records, (outputs, *saved))]
        return index + 1, outputs[_rows_before_last_step(state) :], records

    records = [_array(operands.state, count) for _ in range(1 + len(Saved._fields))]
    _, _, records = tf.while_loop(lambda i, *_: i < count, body, (0, operands.state, records))
    outputs, *saved = (array.stack() for array in records)
    return _in_rows(outputs, operands.inputs), saved


def backward(
    chunk_backward: Callable[..., Any],
    operands: Operands,
    steps: tf.Tensor,
    saved: list[tf.Tensor],
    d_outputs: tf.Tensor,
) -> Operands:
    """`gru_passes.backward`, through `chunk_backward`."""
    inputs = _in_chunks(operands.inputs, operands.state, steps)
    d_outputs = _in_chunks(d_outputs, operands.state, steps)
    count, chunk_steps = tf.shape(inputs)[0], tf.constant(STEPS)

    def body(index: tf.Tensor, d_inputs: Any, d_state: Any, d_weights: Any) -> tuple[Any, ...]:
        upstream = d_outputs[index] + tf.pad(
            d_state, [[_rows_before_last_step(d_state), 0], [0, 0]]
        )
        chunk = operands._replace(inputs=inputs[index])
        d = chunk_backward(chunk, chunk_steps, Saved(*(v[index] for v in saved)), upstream)
        d_weights = [total + part for total, part in zip(d_weights, d[2:])]
        return index - 1, d_inputs.write(index, d.inputs), d.state, d_weights

    d_state, *d_weights = (tf.zeros_like(tensor) for tensor in operands[1:])
    _, d_inputs, d_state, d_weights = tf.while_loop(
        lambda index, *_: index >= 0,
        body,
        (count - 1, _array(operands.inputs, count), d_state, d_weights),
    )
    return Operands(_in_rows(d_inputs.stack(), operands.inputs), d_state, *d_weights)


def _rows_before_last_step(state: tf.Tensor) -> tf.Tensor:
    return (STEPS - 1) * tf.shape(state)[0]


def _array(like: tf.Tensor, count: tf.Tensor) -> tf.TensorArray:
    return tf.TensorArray(like.dtype, count, element_shape=[None, like.shape.as_list()[1]])


def _in_chunks(rows: tf.Tensor, state: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    """`[chunks, rows, width]`, with steps of zeros to fill the last chunk."""
    batch, count = tf.shape(state)[0], (steps + STEPS - 1) // STEPS
    padded = tf.pad(rows, [[0, (count * STEPS - steps) * batch], [0, 0]])
    return tf.reshape(padded, [count, STEPS * batch, rows.shape.as_list()[1]])


def _in_rows(chunks: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    return tf.reshape(chunks, [-1, chunks.shape.as_list()[2]])[: tf.shape(like)[0]]
