"""Attaches a backward pass of our own to a forward pass."""

from __future__ import annotations

import functools
from typing import Any, Callable, NamedTuple, Sequence

import tensorflow as tf

from .. import compat

Tensors = Sequence[tf.Tensor]


class Passes(NamedTuple):
    """One computation, in three forms.

    Attributes:
        forward: From the operands to the results, and what it saves for `backward`.
        backward: From the operands, what was saved and the results' gradients, to the parts of the
            operands' gradients.
        targets: For each of those parts, the operand that it is for.
        plain: From the operands to the results, in ops that TensorFlow can differentiate twice.
        is_plain: Whether `forward` itself is such ops, straight in a session's graph. A copy of
            that graph in another process has no `backward`, and then differentiates those.
    """

    forward: Callable[[Tensors], tuple[Tensors, Any]]
    backward: Callable[[Tensors, Any, Tensors], Tensors]
    targets: Sequence[int]
    plain: Callable[[Tensors], Tensors]
    is_plain: bool = False


def differentiable(passes: Passes, operands: Tensors) -> list[tf.Tensor]:
    """The results of `passes.forward`, with `passes.backward` as their gradient."""
    if compat.in_vectorized_map() and not passes.is_plain:
        # It drops a custom gradient from the ops that it rewrites, which would leave only zeros.
        return list(tf.function(passes.plain, autograph=False)(list(operands)))
    floats = [n for n, operand in enumerate(operands) if operand.dtype.is_floating]
    wanted = sorted(set(passes.targets))
    in_a_session = not tf.executing_eagerly() and compat.runs_in_sessions()

    def with_others(tensors: Tensors) -> list[tf.Tensor]:
        given = dict(zip(floats, tensors))
        # The gradient of a tf.cond fails to capture what only a compiled function reads.
        # And tf.custom_gradient refuses a variable that it finds behind a mere identity.
        return [given[n] if n in given else tf.stop_gradient(o) for n, o in enumerate(operands)]

    @tf.custom_gradient
    def forward(*tensors: tf.Tensor) -> Any:
        tensors = _copied(tensors) if in_a_session else tensors
        results, saved = passes.forward(
            with_others(tensors if passes.is_plain else _untaped(tensors))
        )
        # A persistent tape would otherwise derive a gradient for these as well.
        saved = tf.nest.map_structure(tf.stop_gradient, saved)
        results = [result if passes.is_plain else tf.stop_gradient(result) for result in results]

        @tf.custom_gradient
        def backward(*arguments: tf.Tensor) -> Any:
            values = _untaped(arguments)
            upstream, values = values[: len(results)], with_others(values[len(results) :])
            for gradient, result in zip(upstream, results):
                gradient.set_shape(result.shape)
            parts = passes.backward(values, tf.nest.map_structure(tf.identity, saved), upstream)
            gradients = [_gradient_of(n, values[n], passes.targets, parts) for n in wanted]
            if in_a_session:
                gradients = _after(values, gradients)  # So that no update overtakes a copy.
            known = (passes.plain, with_others, wanted, len(results), arguments)
            return gradients, functools.partial(_second_order, *known)

        def gradients(*upstream: Any) -> list[Any]:
            found = backward(*_dense(upstream, results), *tensors) if wanted else []
            by_operand = dict(zip(wanted, tf.nest.flatten(found)))
            return [by_operand.get(n) for n in floats]

        return results, gradients

    results = tf.nest.flatten(forward(*(operands[n] for n in floats)))
    if passes.is_plain:
        compat.keep_custom_gradient_unsaved(results[0].op)
    return results


def _copied(tensors: Tensors) -> tuple[tf.Tensor, ...]:
    """Copies that keep their numbers for the rest of a session's run.

    A read of a reference variable shares its memory. An optimizer may overwrite that as soon as the
    variable's own gradient is ready, while the backward pass still needs the old value. `minimize`
    does not prevent this, because Grappler drops its gate behind a custom gradient.
    """
    # Grappler removes an identity, and moves a cast ahead of a product with 1.
    return tuple(tf.maximum(tensor, tensor) for tensor in tensors)


def _after(firsts: Tensors, tensors: Tensors) -> list[tf.Tensor]:
    with tf.control_dependencies(list(firsts)):
        return [tf.identity(tensor) for tensor in tensors]


def _gradient_of(n: int, operand: tf.Tensor, targets: Sequence[int], parts: Tensors) -> tf.Tensor:
    own = [part for target, part in zip(targets, parts) if target == n]
    gradient = tf.cast(functools.reduce(tf.add, own), operand.dtype)
    gradient.set_shape(operand.shape)
    return gradient


def _second_order(
    plain: Callable[[Tensors], Tensors],
    with_others: Callable[[Tensors], Tensors],
    wanted: Sequence[int],
    result_count: int,
    arguments: Tensors,
    *upstream: Any,
) -> Any:
    """The gradient of the backward pass. It is rarely needed, so TensorFlow derives it."""

    # In a graph, because TensorFlow 1.15's tapes do not see through a loop's gradient.
    @tf.function(autograph=False)
    def derive(arguments: list[Any], upstream: list[Any]) -> Any:
        # Huawei's adapter inlines this function. One argument may then come from another, and
        # without the copies that path would count here as well as in the caller.
        arguments = [tf.identity(argument) for argument in arguments]
        operands = with_others(arguments[result_count:])
        sources = [operands[n] for n in wanted]
        first = _dense(tf.gradients(plain(operands), sources, arguments[:result_count]), sources)
        return _dense(tf.gradients(first, arguments, _dense(upstream, first)), arguments)

    return derive(list(arguments), [u if u is None else tf.convert_to_tensor(u) for u in upstream])


def _untaped(tensors: Tensors) -> list[tf.Tensor]:
    # A tape that saw these would make TensorFlow derive, and feed, a backward pass of its own.
    return [compat.hide_from_tapes(tensor) for tensor in tensors]


def _dense(gradients: Sequence[Any], results: Tensors) -> list[tf.Tensor]:
    """An unused result has no gradient, and a gathered one has a sparse gradient."""
    return [
        tf.zeros_like(result) if gradient is None else tf.convert_to_tensor(gradient)
        for gradient, result in zip(gradients, results)
    ]
