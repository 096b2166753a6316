"""The GRU's arithmetic, written once for the cell and `gru_cell`."""

from __future__ import annotations

from typing import Callable

import tensorflow as tf

Function = Callable[[tf.Tensor], tf.Tensor]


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
) -> tf.Tensor:
    """The new state of one GRU step, given its matrix products.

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
    return (1 - update) * candidate + update * state
