"""What a graph shows of the cell that uses some variables: its equations, and its settings."""

from __future__ import annotations

import enum
from typing import Any, Collection, Mapping, NamedTuple, Sequence

from ...model import TANH
from . import patterns as p
from .graph import Graph, Value, as_typed
from .patterns import Findings, Pattern

SETTINGS = ("activation", "forget_bias", "cell_clip", "projection_clip")
STEP_OPS = {
    *("Add", "AddV2", "BiasAdd", "ClipByValue", "Concat", "ConcatV2", "MatMul", "Maximum"),
    *("Minimum", "Mul", "Split", "Sub", *p.ACTIVATIONS),
}
# Loops, lengths and joined states move a state with these, and leave its numbers as they are.
CARRYING = {"Concat", "ConcatV2", "Merge", "NextIteration", "Select", "SelectV2", "Slice", "Split"}
_BLOCK_OPS = {"BlockLSTM": "lstm", "GRUBlockCell": "gru", "LSTMBlockCell": "lstm"}


class Verdict(enum.Enum):
    ABSENT = enum.auto()  # There is no graph, or it lacks the variables.
    STOCK = enum.auto()
    OTHER = enum.auto()  # It multiplies by the kernel, but not as a stock cell does.
    UNCLEAR = enum.auto()  # It changes the kernel first, as weight dropout and fast engines do.


class Observation(NamedTuple):
    verdict: Verdict
    settings: Sequence[Mapping[str, Any]] = ()  # One for each way in which a stock cell is used
    feeds_state_back: bool = True  # Unchanged, unless the graph has only a single step
    steps: Sequence[Findings] = ()  # Each has the values `x`, `h` and `new_h`.


def observe(
    graph: Graph,
    kind: str,
    names: Sequence[str],
    peepholes: Sequence[str] = (),
    projection: str | None = None,
) -> Observation:
    """`names` are the variables of a cell, in the order that it makes them."""
    if not graph.has_variable(names[0]):
        return Observation(Verdict.ABSENT)
    readers = graph.readers(names[0])
    matches = [_block_step(graph, n) for n in readers if _BLOCK_OPS.get(graph[n].op) == kind]
    if not matches:
        products = products_with(graph, names[0])
        if not products:
            return Observation(Verdict.UNCLEAR)
        if kind == "lstm":
            step = p.named("new_h", _lstm(names, peepholes, projection))
        else:
            step = p.named("new_h", _gru(names) if kind == "gru" else _rnn(names))
        matches = [
            found
            for name in graph.downstream(products, STEP_OPS)
            if graph[name].op in STEP_OPS
            for found in step(graph, Value(name), {})
        ]
    if not matches:
        return Observation(Verdict.OTHER)
    # A clipped projection also matches short of its clip. The state that goes on tells which it is.
    carried = {value for found in matches for value in graph.upstream(found["h"], CARRYING)}
    steps = [found for found in matches if found["new_h"] in carried]
    feeds_back = bool(steps)
    if steps and kind == "lstm":
        carried = {value for found in steps for value in graph.upstream(found["c"], CARRYING)}
        feeds_back = any(found["new_c"] in carried for found in steps)
    if not steps:
        steps = [found for found in matches if found.get("projection_clip")] or matches
        is_fused = all(graph[found["new_h"].node].op == "BlockLSTM" for found in steps)
        feeds_back = is_fused or (len(steps) == 1 and not is_in_a_loop(graph, steps[0]))
    return Observation(Verdict.STOCK, _distinct(steps), feeds_back, steps)


def is_in_a_loop(graph: Graph, step: Findings) -> bool:
    return any(graph[each.node].op == "Merge" for each in graph.upstream(step["h"], CARRYING))


def products_with(graph: Graph, kernel: str, through: Collection[str] = ()) -> list[str]:
    """The nodes that multiply rows by a kernel, or by what the ops in `through` make of it."""
    readers = graph.readers(kernel)
    readers += graph.downstream([name for name in readers if graph[name].op in through], through)
    # A gradient's product transposes one of its factors.
    product = p.op("MatMul", p.anything, p.anything, transpose_a=False, transpose_b=False)
    return [
        name
        for name in dict.fromkeys(readers)
        if graph[name].op == "MatMul" and any(True for _ in product(graph, Value(name), {}))
    ]


def is_feed_forward(graph: Graph, kernel: str) -> bool:
    """Whether the graph multiplies by a kernel, but never a value that came of such a product."""
    products = products_with(graph, kernel, {"Reshape", "Transpose"})
    return bool(products) and graph.reached(products).isdisjoint(products)


def ascend_attributes(graph: Graph, kernel: str) -> dict[str, Any]:
    """`gate_order` or `forget_bias`, if the graph passes this kernel to one of Huawei's ops."""
    for node in map(graph.__getitem__, graph.readers(kernel)):
        if node.op == "DynamicGruV2" and "gate_order" in node.attributes:
            return {"gate_order": node.attributes["gate_order"].s.decode()}
        if node.op in ("DynamicRnn", "DynamicRnnV2"):
            return {"forget_bias": _float(node, "forget_bias", 0.0)}
    return {}


def _affine(rows: Pattern, kernel: str, bias: str) -> Pattern:
    return p.add(p.product(rows, kernel), p.variable(bias))


def _sigmoid(pattern: Pattern) -> Pattern:
    return p.op("Sigmoid", pattern)


_X, _H, _C = p.named("x"), p.named("h"), p.named("c")


def _rnn(names: Sequence[str]) -> Pattern:
    # Any affine map would match a linear cell, whatever followed it.
    return p.activated("activation", _affine(p.joined(_X, _H), *names), may_be_linear=False)


def _gru(names: Sequence[str]) -> Pattern:
    logits = p.named("logits", _affine(p.joined(_X, _H), *names[:2]))
    reset, update = (
        p.either(p.part(_sigmoid(logits), index, 2), _sigmoid(p.part(logits, index, 2)))
        for index in (0, 1)
    )
    if len(names) == 4:
        candidate = _affine(p.joined(_X, p.multiply(reset, _H)), *names[2:])
    else:
        recalled = p.multiply(reset, _affine(_H, names[3], names[5]))
        candidate = p.add(_affine(_X, names[2], names[4]), recalled)
    new = p.multiply(p.op("Sub", p.constant(1), update), p.activated("activation", candidate))
    return p.add(p.multiply(update, _H), new)


def _lstm(names: Sequence[str], peepholes: Sequence[str], projection: str | None) -> Pattern:
    logits = p.named("logits", _affine(p.joined(_X, _H), *names))
    i, candidate, f, o = (p.part(logits, index, 4) for index in range(4))

    def gate(pattern: Pattern, index: int, state: Pattern) -> Pattern:
        if peepholes:
            pattern = p.add(pattern, p.multiply(p.variable(peepholes[index]), state))
        return _sigmoid(pattern)

    f = p.either(p.add(f, p.number("forget_bias")), p.setting("forget_bias", 0.0, f))
    kept = p.multiply(gate(f, 1, _C), _C)
    added = p.multiply(gate(i, 0, _C), p.activated("activation", candidate))
    new_c = p.named("new_c", p.clipped("cell_clip", p.add(kept, added)))
    h = p.multiply(gate(o, 2, new_c), p.activated("activation", new_c))
    return p.clipped("projection_clip", p.product(h, projection)) if projection else h


def _block_step(graph: Graph, name: str) -> Findings:
    node = graph[name]
    inputs = map(graph.origin, node.inputs[node.op == "BlockLSTM" :])  # Its first is the length.
    if node.op == "GRUBlockCell":
        return {**dict(zip("xh", inputs)), "new_h": Value(name, 3), "activation": TANH}
    clip = _float(node, "cell_clip", 3.0)
    return {
        **dict(zip("xch", inputs)),
        "new_c": Value(name, 1),
        "new_h": Value(name, 6),
        "activation": TANH,
        "forget_bias": _float(node, "forget_bias", 1.0),
        "cell_clip": clip if clip > 0 else None,
    }


def _float(node: Any, name: str, default: float) -> float:
    return as_typed(node.attributes[name].f) if name in node.attributes else default


def _distinct(findings: Sequence[Findings]) -> list[dict[str, Any]]:
    values = dict.fromkeys(tuple(found.get(key) for key in SETTINGS) for found in findings)
    return [dict(zip(SETTINGS, each)) for each in values]
