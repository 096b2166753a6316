"""What a graph does around a stock cell, inside its loop, that the cell's weights do not."""

from __future__ import annotations

from typing import Collection, Iterator, Sequence

from . import patterns as p
from .equations import STEP_OPS, is_in_a_loop
from .graph import Graph, Value
from .patterns import Findings

_READS = {"TensorArrayReadV2", "TensorArrayReadV3", "TensorListGetItem"}
_TO_STEPS = {"TensorArrayScatterV2", "TensorArrayScatterV3", "TensorListFromTensor"}
_TO_STEPS |= {"Transpose", "Unpack"}
_WRITES = {"TensorArrayWriteV2", "TensorArrayWriteV3", "TensorListSetItem"}
_REVERSALS = {"Reverse", "ReverseSequence", "ReverseV2"}
_TO_A_MASK = {"Add", "AddV2", "Floor", "GreaterEqual", "Mul"}

_WRAPPED = (
    "The graph changes the cell's {} inside the loop, as a residual connection, attention or "
    "another wrapper does. That is not part of these weights."
)
_REPEATED = "The graph runs the cell more than once in each step. These weights run it once."
_REVERSED = (
    "The graph reverses the inputs before the cell reads them, as go_backwards does. These weights "
    "read forwards, so reverse the inputs yourself."
)


def notes(
    graph: Graph, steps: Sequence[Findings], outputs: Collection[Value], backwards: bool
) -> list[str]:
    """Notes for one cell. A wrapper must be in every use, as a copy for training may do more.

    Args:
        steps: The cell's, as `observe` finds them.
        outputs: Those of all the stock cells in the graph.
        backwards: Whether the weights will read backwards.
    """
    uses = [
        list(_around(graph, step, steps, outputs)) for step in steps if is_in_a_loop(graph, step)
    ]
    found = [note for note in (uses or [[]])[0] if all(note in use for use in uses)]
    sources = [graph.upstream(_undropped(graph, s["x"]), _READS | _TO_STEPS) for s in steps]
    reversals = [any(graph[value.node].op in _REVERSALS for value in each) for each in sources]
    return found + [_REVERSED] * (any(reversals) and not backwards)


def _around(
    graph: Graph, step: Findings, steps: Sequence[Findings], outputs: Collection[Value]
) -> Iterator[str]:
    def is_changed(value: Value) -> bool:
        return value not in outputs and graph[value.node].op in STEP_OPS

    inputs = _undropped(graph, step["x"])
    if is_changed(inputs):
        yield _WRAPPED.format("inputs")
    starts = [step[key].node for key in ("new_h", "new_c") if key in step]
    written = [
        _undropped(graph, value)
        for name in graph.reached(starts, up_to="Exit")
        if graph[name].op in _WRITES
        for value in graph.upstream(graph[name].inputs[2], {"Select", "SelectV2"})
    ]
    if any(map(is_changed, written)) and not any(value in outputs for value in written):
        yield _WRAPPED.format("outputs")
    own = {each["new_h"] for each in steps}
    again = any((each["x"], each["h"]) == (step["x"], step["new_h"]) for each in steps)
    if again or inputs in own:
        yield _REPEATED


def _undropped(graph: Graph, value: Value) -> Value:
    """A value before any dropout, which a trained model does without."""
    dropout = p.op("Mul", p.op("Mul RealDiv", p.named("kept"), p.anything), p.named("mask"))
    for found in dropout(graph, value, {}):
        sources = graph.upstream(found["mask"], _TO_A_MASK)
        if any(graph[each.node].op == "RandomUniform" for each in sources):
            return _undropped(graph, found["kept"])
    return graph.origin(value)
