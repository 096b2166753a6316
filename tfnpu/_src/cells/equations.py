"""The GRU's arithmetic, written once for the cell, `gru_cell` and the engines."""

from __future__ import annotations

from typing import Callable, NamedTuple

import tensorflow as tf

Function = Callable[[tf.Tensor], tf.Tensor]


class Step(NamedTuple):
    """The new state and the three values that made it, each `[batch, units]`."""

    state: tf.Tensor
    reset: tf.Tensor
    update: tf.Tensor
    candidate: tf.Tensor


def affine(rows: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    product = tf.matmul(rows, kernel)
    # The gradient of bias_add sums bfloat16 rows in bfloat16. That of `+` sums them in float32.
    return product + bias if product.dtype == tf.bfloat16 else tf.nn.bias_add(product, bias)


def gru_step(
    state: tf.Tensor,
    gate_logits: tf.Tensor,
    from_input: tf.Tensor,
    from_state: tf.Tensor | Function,
    gate_activation: Function = tf.sigmoid,
    activation: Function = tf.tanh,
) -> Step:
    """One GRU step, given its matrix products.

    Args:
        state: `h`.
        gate_logits: `x Wr + h Rr + br` and `x Wu + h Ru + bu`, side by side.
        from_input: `x Wh + bWh`.
        from_state: `h Rh + bRh`, which the reset gate scales, as in cuDNN. For a GRU that resets
            before this product, the function that makes it from the scaled state.
    """
    reset, update = tf.split(gate_activation(gate_logits), 2, axis=1)
    recalled = from_state(reset * state) if callable(from_state) else reset * from_state
    candidate = activation(from_input + recalled)
    return Step((1 - update) * candidate + update * state, reset, update, candidate)


class StepGradient(NamedTuple):
    """Gradients with respect to the arguments of `gru_step`."""

    state: tf.Tensor
    gate_logits: tf.Tensor
    from_input: tf.Tensor
    from_state: tf.Tensor


def gru_step_gradient(
    upstream: tf.Tensor,
    state: tf.Tensor,
    from_state: tf.Tensor,
    reset: tf.Tensor,
    update: tf.Tensor,
    candidate: tf.Tensor,
) -> StepGradient:
    """Carry `upstream`, the gradient of the new state, back through cuDNN's `gru_step`."""
    # SigmoidGrad(y, dy) is dy y (1 - y) and TanhGrad(y, dy) is dy (1 - y²), each in one op.
    d_state = upstream * update
    d_from_input = tf.raw_ops.TanhGrad(y=candidate, dy=upstream - d_state)
    d_reset = tf.raw_ops.SigmoidGrad(y=reset, dy=d_from_input * from_state)
    d_update = tf.raw_ops.SigmoidGrad(y=update, dy=upstream * (state - candidate))
    d_gate_logits = tf.concat([d_reset, d_update], 1)
    return StepGradient(d_state, d_gate_logits, d_from_input, d_from_input * reset)
