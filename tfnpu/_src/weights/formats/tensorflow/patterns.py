"""Matches an equation against a graph, from its result back to its inputs.

A pattern takes a graph, a value and what has been found so far. It yields that, with its own
findings added, once for each way in which it matches.
"""

from __future__ import annotations

from typing import Any, Callable, Dict, Iterator, Sequence

from ...model import Activation
from .graph import Graph, Node, Value, as_typed

Findings = Dict[str, Any]
Pattern = Callable[[Graph, Value, Findings], Iterator[Findings]]

ACTIVATIONS = {
    **{op: Activation(op.lower()) for op in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")},
    "Elu": Activation("elu", 1.0),
    "LeakyRelu": Activation("leakyrelu", 0.2),
}
LINEAR = Activation("affine", 1.0, 0.0)


def anything(graph: Graph, value: Value, found: Findings) -> Iterator[Findings]:
    yield found


def either(*patterns: Pattern) -> Pattern:
    return lambda graph, value, found: (
        result for pattern in patterns for result in pattern(graph, value, found)
    )


def named(name: str, pattern: Pattern = anything) -> Pattern:
    """Every pattern of this name must match the same value."""

    def match(graph: Graph, value: Value, found: Findings) -> Iterator[Findings]:
        if name not in found:
            yield from pattern(graph, value, {**found, name: graph.origin(value)})
        elif found[name] == graph.origin(value):
            yield found

    return match


def setting(name: str, fixed: Any, pattern: Pattern) -> Pattern:
    """Where `pattern` matches, `name` has the value `fixed`."""

    def match(graph: Graph, value: Value, found: Findings) -> Iterator[Findings]:
        if found.get(name, fixed) == fixed:
            yield from pattern(graph, value, {**found, name: fixed})

    return match


def variable(name: str) -> Pattern:
    return lambda graph, value, found: iter([found] * (graph.variable(value) == name))


def number(name: str, sign: int = 1) -> Pattern:
    def match(graph: Graph, value: Value, found: Findings) -> Iterator[Findings]:
        constant = graph.number(value)
        if constant is not None:
            yield from setting(name, sign * constant, anything)(graph, value, found)

    return match


def constant(expected: float) -> Pattern:
    return lambda graph, value, found: iter([found] * (graph.number(value) == expected))


def op(types: str, *inputs: Pattern, output: int = 0, **attributes: Any) -> Pattern:
    """`types` are apart by spaces. `attributes` are whole numbers or booleans."""

    def match(graph: Graph, value: Value, found: Findings) -> Iterator[Findings]:
        value = graph.origin(value)
        node = graph[value.node]
        fits = node.op in types.split() and (value.output, len(node.inputs)) == (
            output,
            len(inputs),
        )
        if fits and all(_attribute(node, key) == wanted for key, wanted in attributes.items()):
            yield from _all(graph, list(zip(inputs, node.inputs)), found)

    return match


def add(one: Pattern, other: Pattern) -> Pattern:
    return either(op("Add AddV2 BiasAdd", one, other), op("Add AddV2", other, one))


def multiply(one: Pattern, other: Pattern) -> Pattern:
    return either(op("Mul", one, other), op("Mul", other, one))


def joined(left: Pattern, right: Pattern) -> Pattern:
    return either(op("ConcatV2", left, right, anything), op("Concat", anything, left, right))


def part(whole: Pattern, index: int, count: int) -> Pattern:
    return op("Split", anything, whole, output=index, num_split=count)


def product(rows: Pattern, kernel: str) -> Pattern:
    return op("MatMul", rows, variable(kernel), transpose_a=False, transpose_b=False)


def clipped(name: str, pattern: Pattern) -> Pattern:
    """`pattern`, within any bound that is the same on both sides."""
    high, low = number(name), number(name, sign=-1)
    return either(
        op("Maximum", op("Minimum", pattern, high), low),
        op("ClipByValue", pattern, low, high),
        setting(name, None, pattern),
    )


def activated(name: str, pattern: Pattern, may_be_linear: bool = True) -> Pattern:
    def match(graph: Graph, value: Value, found: Findings) -> Iterator[Findings]:
        node = graph[graph.origin(value).node]
        if node.op in ACTIVATIONS:
            activation = ACTIVATIONS[node.op]
            if "alpha" in node.attributes:
                activation = activation._replace(alpha=as_typed(node.attributes["alpha"].f))
            yield from setting(name, activation, op(node.op, pattern))(graph, value, found)
        if may_be_linear:
            yield from setting(name, LINEAR, pattern)(graph, value, found)

    return match


def _attribute(node: Node, name: str) -> int:
    """Exports often leave out an attribute that has its default."""
    return node.attributes[name].i or node.attributes[name].b if name in node.attributes else 0


def _all(
    graph: Graph, pairs: Sequence[tuple[Pattern, Value]], found: Findings
) -> Iterator[Findings]:
    if not pairs:
        yield found
        return
    (pattern, value), *rest = pairs
    for result in pattern(graph, value, found):
        yield from _all(graph, rest, result)
