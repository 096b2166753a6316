"""What a graph shows of a Keras cell: whether it has Keras's equations, and their settings."""

from __future__ import annotations

from typing import Any, Collection

from ...model import SIGMOID, Activation
from . import patterns as p
from .equations import CARRYING, STEP_OPS, Observation, Verdict, products_with
from .graph import Graph, Value
from .patterns import Findings, Pattern

# Keras may split the kernel among the gates, and may split or add to the products.
_SPLITS = {"Split", "SplitV", "StridedSlice"}
_SUMS = {"Add", "AddV2", "BiasAdd", *_SPLITS}
_H, _C = p.named("h"), p.named("c")


def observe(graph: Graph, kind: str, recurrent_kernel: str) -> Observation:
    """The settings are `activations`, and a GRU's `reset_after`."""
    products = products_with(graph, recurrent_kernel, _SPLITS)
    if not products:
        return Observation(Verdict.UNCLEAR)
    sums = {*products, *(n for n in graph.downstream(products, _SUMS) if graph[n].op in _SUMS)}
    step = {"gru": _gru, "lstm": _lstm, "rnn": _rnn}[kind](_one_of(sums))
    through = {*STEP_OPS, *_SUMS, "RealDiv", "Relu6"}
    matches = [
        found
        for name in graph.downstream(products, through)
        if graph[name].op in through
        for found in p.named("new_h", step)(graph, Value(name), {})
    ]
    # Part of an activation, such as the elu in selu, matches too. Only the whole is the next state.
    # Recurrent dropout multiplies that state by a mask.
    rows = [graph[name].inputs[0] for name in products]
    carried = {value for row in rows for value in graph.upstream(row, CARRYING)}
    carried |= {value for row in rows for value in graph.upstream(row, {*CARRYING, "Mul"})}
    is_one_step = not any(graph[each.node].op == "Merge" for each in carried) and len(matches) == 1
    steps = [found for found in matches if is_one_step or found["new_h"] in carried]
    if not steps:
        return Observation(Verdict.OTHER)
    settings = dict.fromkeys(tuple(_settings(found).items()) for found in steps)
    return Observation(Verdict.STOCK, [dict(each) for each in settings])


def _settings(found: Findings) -> dict[str, Any]:
    activations = (found.get("gate", SIGMOID), found["own"])
    return {"activations": activations, "reset_after": found.get("reset_after")}


def _one_of(nodes: Collection[str]) -> Pattern:
    return lambda graph, value, found: iter([found] * (graph.origin(value).node in nodes))


def _activated(name: str, pattern: Pattern, may_be_linear: bool = True) -> Pattern:
    line = p.add(p.multiply(pattern, p.constant(0.2)), p.constant(0.5))
    of_keras_2 = p.either(
        p.op("Maximum", p.op("Minimum", line, p.constant(1)), p.constant(0)),
        p.op("ClipByValue", line, p.constant(0), p.constant(1)),
    )
    of_keras_3 = p.op("RealDiv", p.op("Relu6", p.add(pattern, p.constant(3))), p.constant(6))
    return p.either(
        p.activated(name, pattern, may_be_linear),
        p.setting(name, Activation("hardsigmoid", 0.2, 0.5), of_keras_2),
        p.setting(name, Activation("hardsigmoid", 1 / 6, 0.5), of_keras_3),
    )


def _rnn(logits: Pattern) -> Pattern:
    return _activated("own", logits, may_be_linear=False)  # Or else every sum would match.


def _gru(logits: Pattern) -> Pattern:
    update, reset = p.named("z", _activated("gate", logits)), _activated("gate", logits)
    before = p.op("MatMul", p.multiply(reset, p.anything), p.anything)
    candidate = p.either(
        p.setting("reset_after", True, p.add(p.anything, p.multiply(reset, logits))),
        p.setting("reset_after", False, p.add(p.anything, before)),
    )
    new = p.multiply(p.op("Sub", p.constant(1), update), _activated("own", candidate))
    return p.add(new, p.multiply(update, _H))


def _lstm(logits: Pattern) -> Pattern:
    # The order of the factors is all that tells the input gate from the candidate.
    gate = _activated("gate", logits)
    new_c = p.add(p.op("Mul", gate, _C), p.op("Mul", gate, _activated("own", logits)))
    return p.op("Mul", gate, _activated("own", new_c))
