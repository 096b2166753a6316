"""What a graph does around a stock cell, inside its loop, that the cell's weights do not."""

from __future__ import annotations

from typing import Collection, Iterator, Mapping, Sequence

from . import patterns as p
from .equations import CARRYING, STEP_OPS, is_in_a_loop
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
_STACKED = (
    "The graph uses one cell as several layers, as MultiRNNCell([cell] * 2) does. These weights "
    "hold it once, so they give other outputs. To repeat a single layer, give --name once for each "
    "use (in Python, stack([rnn, rnn]))."
)
_BOTH_WAYS = (
    "The graph runs the cell forwards, and also on reversed inputs, as when both directions share "
    "one cell. These weights give the forward half. In Python, stack([(rnn, rnn)]) gives both."
)
_REVERSED = (
    "The graph reverses the inputs before the cell reads them, as go_backwards does. These weights "
    "read forwards, so reverse the inputs yourself."
)


def notes(
    graph: Graph, steps: Sequence[Findings], inputs_of: Mapping[Value, Value], backwards: bool
) -> list[str]:
    """Notes for one cell. A wrapper must be in every use, as a copy for training may do more.

    Args:
        steps: The cell's, as `observe` finds them.
        inputs_of: For the output of each step of any stock cell in the graph, that step's input.
        backwards: Whether the weights will read backwards.
    """
    uses = [
        list(_around(graph, step, steps, inputs_of)) for step in steps if is_in_a_loop(graph, step)
    ]
    found = [note for note in (uses or [[]])[0] if all(note in use for use in uses)]
    own = {step["new_h"] for step in steps}
    if any(_is_above_itself(graph, step, own, inputs_of) for step in steps):
        found.append(_STACKED)
    return found if backwards else [*found, *_directions(graph, steps)]


def _is_above_itself(
    graph: Graph, step: Findings, own: Collection[Value], inputs_of: Mapping[Value, Value]
) -> bool:
    """Whether one of the layers below this step is the same cell, whose outputs are `own`."""
    below = _undropped(graph, step["x"])
    for _ in inputs_of:  # A damaged graph may have a cycle.
        if below in own:
            # An unrolled decoder also reads its own output, but that of the step before.
            return is_in_a_loop(graph, step) or below not in graph.upstream(step["h"], CARRYING)
        if below not in inputs_of:
            break
        below = _undropped(graph, inputs_of[below])
    return False


def _directions(graph: Graph, steps: Sequence[Findings]) -> Iterator[str]:
    from_sequence = _READS | _TO_STEPS
    sources = [
        {graph[each.node].op for each in graph.upstream(_undropped(graph, s["x"]), from_sequence)}
        for s in steps
    ]
    if any(ops & _REVERSALS for ops in sources):
        also_forwards = any(ops & from_sequence and not ops & _REVERSALS for ops in sources)
        yield _BOTH_WAYS if also_forwards else _REVERSED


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
    if any((each["x"], each["h"]) == (step["x"], step["new_h"]) for each in steps):
        yield _REPEATED


def _undropped(graph: Graph, value: Value) -> Value:
    """A value before any dropout, which a trained model does without."""
    dropout = p.op("Mul", p.op("Mul RealDiv", p.named("kept"), p.anything), p.named("mask"))
    for found in dropout(graph, value, {}):
        sources = graph.upstream(found["mask"], _TO_A_MASK)
        if any(graph[each.node].op == "RandomUniform" for each in sources):
            return _undropped(graph, found["kept"])
    return graph.origin(value)
