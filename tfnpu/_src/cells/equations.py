"""The arithmetic of a GRU's and an LSTM's step, apart from how their weights are kept."""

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


def fused_gru_step(
    state: tf.Tensor, of_inputs: tf.Tensor, of_state: tf.Tensor, order: str
) -> tuple[tf.Tensor, ...]:
    """The new state, the update and reset gates, the candidate and `h Rh + bRh`.

    Args:
        of_inputs, of_state: `x W + bW` and `h R + bR`, for all three gates.
        order: That of their columns, "zrh" or "rzh".
    """
    x, h = (dict(zip(order, tf.split(each, 3, axis=-1))) for each in (of_inputs, of_state))
    update, reset = (tf.sigmoid(x[gate] + h[gate]) for gate in "zr")
    candidate = tf.tanh(x["h"] + reset * h["h"])
    return (1 - update) * candidate + update * state, update, reset, candidate, h["h"]


def lstm_step(c: tf.Tensor, logits: tf.Tensor, forget_bias: float = 0.0) -> tuple[tf.Tensor, ...]:
    """The new `h` and `c`, the gates i, j, f and o, whose order `logits` has, and `tanh(c)`."""
    i, j, f, o = tf.split(logits, 4, axis=-1)
    i, j, f, o = tf.sigmoid(i), tf.tanh(j), tf.sigmoid(f + forget_bias), tf.sigmoid(o)
    c = f * c + i * j
    squashed = tf.tanh(c)
    return o * squashed, c, i, j, f, o, squashed
