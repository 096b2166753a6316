"""Calls Huawei's fused ops, and their gradient ops, on rows that all have every step.

The ops never get real lengths: older kernels refuse or ignore them, and the LSTM's gradient op has
no input for them. The gradient ops are called here, since `npu_device` does not register them.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ... import compat
from ...cells import equations
from ..gradient import Passes, Tensors, differentiable

_LSTM = {"cell_type": "LSTM", "direction": "UNIDIRECTIONAL", "forget_bias": 0.0}
_GRU = {"direction": "UNIDIRECTIONAL", "gate_order": "zrh", "reset_after": True}
# Whether a gradient will be taken is not known yet, and only in training are the gates written.
_FORWARD = {"activation": "tanh", "is_training": True}


def lstm(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, h: tf.Tensor, c: tf.Tensor) -> Tensors:
    """Every step's `h` and `c`. Of the latter, only the last step passes a gradient."""
    passes = Passes(_lstm_forward, _lstm_backward, range(5), _lstm_in_plain_ops)
    return differentiable(passes, [x, kernel, bias, h, c])


def gru(x: tf.Tensor, kernels: Tensors, biases: Tensors, h: tf.Tensor) -> tf.Tensor:
    """Every step's `h`, given the weights of the inputs and then those of the state."""
    passes = Passes(_gru_forward, _gru_backward, range(6), _gru_in_plain_ops)
    return differentiable(passes, [x, *kernels, *biases, h])[0]


def _lstm_forward(operands: Tensors) -> tuple[Tensors, Any]:
    x, kernel, bias, h, c = operands
    run = compat.npu_ops().dynamic_rnn_v2
    results = list(run(x, kernel, bias, h[None], c[None], **_LSTM, **_FORWARD))
    return [results[0], results[2]], results


def _lstm_backward(operands: Tensors, saved: Any, upstream: Tensors) -> Tensors:
    (x, kernel, bias, h, c), (y, all_h, all_c, *gates) = operands, saved
    # The last h is taken from y, so its gradient is in that of y.
    gradients = upstream[0], tf.zeros_like(h), upstream[1][-1]
    d_kernel, d_bias, d_x, d_h, d_c = compat.npu_ops().dynamic_rnn_grad(
        x, kernel, bias, y, h, c, all_h, all_c, *gradients, *gates, **_LSTM
    )
    return [d_x, d_kernel, d_bias, d_h[0], d_c[0]]


def _lstm_in_plain_ops(operands: Tensors) -> Tensors:
    x, kernel, bias, h, c = operands

    def step(state: Tensors, inputs: tf.Tensor) -> Tensors:
        logits = equations.affine(tf.concat([inputs, state[0]], 1), kernel, bias)
        return equations.lstm_step(state[1], logits)[:2]

    return list(tf.scan(step, x, (h, c)))


def _gru_forward(operands: Tensors) -> tuple[Tensors, Any]:
    x, *weights, h = operands
    run = compat.npu_ops().dynamic_gru_v2
    results = list(run(x, *weights, _full_lengths(x), h, **_GRU, **_FORWARD))
    return results[:1], results


def _gru_backward(operands: Tensors, saved: Any, upstream: Tensors) -> Tensors:
    (x, *kernels, _, _, h), (y, all_h, *gates) = operands, saved
    *d_weights, d_x, d_h = compat.npu_ops().dynamic_gru_v2_grad(
        x, *kernels, y, h, all_h, upstream[0], tf.zeros_like(h), *gates, _full_lengths(x), **_GRU
    )
    return [d_x, *d_weights, d_h]


def _gru_in_plain_ops(operands: Tensors) -> Tensors:
    x, input_kernel, state_kernel, input_bias, state_bias, h = operands

    def step(state: tf.Tensor, inputs: tf.Tensor) -> tf.Tensor:
        of_inputs = equations.affine(inputs, input_kernel, input_bias)
        of_state = equations.affine(state, state_kernel, state_bias)
        return equations.fused_gru_step(state, of_inputs, of_state, "zrh")[0]

    return [tf.scan(step, x, h)]


def _full_lengths(x: tf.Tensor) -> tf.Tensor:
    return tf.fill(tf.shape(x)[1:2], tf.shape(x)[0])
