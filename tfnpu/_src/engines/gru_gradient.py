"""Attaches a hand-written backward pass to a forward pass."""

from __future__ import annotations

import functools
from typing import Any, Callable, NamedTuple, Sequence

import tensorflow as tf

from .. import compat
from . import gru_passes
from .gru_passes import Operands


class Passes(NamedTuple):
    """A forward and a backward pass, with the signatures of those in `gru_passes`.

    `plain` is the forward pass in ops that TensorFlow can differentiate twice.
    """

    forward: Callable[..., Any]
    backward: Callable[..., Any]
    plain: Callable[..., Any] = gru_passes.forward


def differentiable(passes: Passes, operands: Operands, counts: Any) -> tf.Tensor:
    """The outputs of `passes.forward`, with `passes.backward` as their gradient."""

    @tf.custom_gradient
    def forward(*tensors: tf.Tensor) -> Any:
        outputs, saved = passes.forward(Operands(*_untaped(tensors)), counts)
        # A persistent tape would otherwise derive a gradient for these as well.
        outputs, saved = tf.nest.map_structure(tf.stop_gradient, (outputs, saved))

        @tf.custom_gradient
        def backward(d_outputs: tf.Tensor, *tensors: tf.Tensor) -> Any:
            d_rows, *values = _untaped([d_outputs, *tensors])
            d_rows.set_shape(outputs.shape)
            # The gradient of a tf.cond fails to capture what only a compiled function reads.
            captured = tf.nest.map_structure(tf.identity, (counts, saved))
            gradients = passes.backward(Operands(*values), *captured, d_rows)
            for gradient, tensor in zip(gradients, tensors):
                gradient.set_shape(tensor.shape)
            known = (passes.plain, counts, d_outputs, tensors)
            return list(gradients), functools.partial(_second_order, *known)

        return outputs, lambda d_outputs: backward(tf.convert_to_tensor(d_outputs), *tensors)

    return forward(*operands)


def _second_order(
    plain: Callable[..., Any], counts: Any, d_outputs: Any, operands: Sequence[Any], *upstream: Any
) -> Any:
    """The gradient of the backward pass. It is rarely needed, so TensorFlow derives it."""

    # In a graph, because TensorFlow 1.15's tapes do not see through a loop's gradient.
    @tf.function(autograph=False)
    def derive(d_outputs: tf.Tensor, operands: list[Any], upstream: list[Any]) -> Any:
        outputs, _ = plain(Operands(*operands), counts)
        first = _dense(tf.gradients(outputs, operands, d_outputs), operands)
        return _dense(tf.gradients(first, [d_outputs, *operands], upstream), [d_outputs, *operands])

    return derive(d_outputs, list(operands), _dense(upstream, operands))


def _untaped(tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    # A tape that saw these would make TensorFlow derive, and feed, a backward pass of its own.
    return [compat.hide_from_tapes(tensor) for tensor in tensors]


def _dense(gradients: Sequence[Any], results: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """An unused result has no gradient, and a gathered one has a sparse gradient."""
    return [
        tf.zeros_like(result) if gradient is None else tf.convert_to_tensor(gradient)
        for gradient, result in zip(gradients, results)
    ]
