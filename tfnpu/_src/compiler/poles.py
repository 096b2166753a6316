"""Finds the places where a harmless-looking number meets an op that can turn it into infinity."""

from __future__ import annotations

import tensorflow as tf

from .program import SHARED, Node, Program

_UNBOUNDED = {"divide", "exp", "expm1", "log", "log1p", "rsqrt", "sqrt"}
# TensorFlow's ops that are steep near zero, and in which argument.
_STEEP_AT_ZERO = {
    **dict.fromkeys(("Inv", "Log", "Pow", "Reciprocal", "Rsqrt", "Sqrt"), 0),
    **dict.fromkeys(("Div", "RealDiv"), 1),
}
_MIXES_COLUMNS = {"Einsum", "MatMul", "Mean"}


def in_side_results(program: Program) -> set[int]:
    """The nodes that may be infinite or NaN, in a result that the loss may not use.

    A cell often returns more than it is trained on, such as the logarithm of a gate. TensorFlow
    skips such a result. The backward program gets zeros for it, and zero times infinity is NaN.
    """
    updates = dict(program.updates)
    recurrences = [
        _sources(program, _sources(program, {output}) & updates.keys())
        for output in program.outputs
    ]
    always_used = set.intersection(*recurrences) if recurrences else set()
    found: set[int] = set()
    for n, node in enumerate(program.nodes):
        if n not in always_used and (_is_unbounded(program, node) or found & set(node.arguments)):
            found.add(n)
    return found


def _is_unbounded(program: Program, node: Node) -> bool:
    return node.op in _UNBOUNDED and program.nodes[node.arguments[-1]].op not in SHARED


def _sources(program: Program, numbers: set[int]) -> set[int]:
    """These nodes, and those that they depend on, in this step or an earlier one."""
    updates, pending, found = dict(program.updates), list(numbers), set()
    while pending:
        n = pending.pop()
        if n not in found:
            found.add(n)
            pending += [updates[n]] if n in updates else program.nodes[n].arguments
    return found


def magnifies_small_values(tensor: tf.Tensor) -> bool:
    """Whether the step goes on to divide by this tensor, take its logarithm, or the like."""
    pending, seen = [tensor], {tensor.name}
    while pending:
        value = pending.pop()
        for user in value.consumers():
            if user.type in _STEEP_AT_ZERO and user.inputs[_STEEP_AT_ZERO[user.type]] is value:
                return True
            if user.type not in _MIXES_COLUMNS:
                pending += [result for result in user.outputs if result.name not in seen]
                seen.update(result.name for result in user.outputs)
    return False
