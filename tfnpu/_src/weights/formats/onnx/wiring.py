"""How the values of an ONNX graph connect its recurrent nodes: sequences, lengths and states."""

from __future__ import annotations

import collections
from typing import Any, Iterator, Sequence

from .graph import COPYING_OPS, LAYOUT_OPS, Graph, NotConstant, attributes_of, input_of, op_of

# Positions among a node's inputs. Only an LSTM has the second state.
_LENGTHS, _INITIAL_STATES = 4, slice(5, 7)
# Exporters size a state of zeros from the layer's input, which uses none of the input's values.
_SHAPE_OPS = ("Shape", "Size")


class Wiring:
    def __init__(self, model: Any, graph: Graph) -> None:
        self._graph = graph
        self._readers = collections.Counter(output.name for output in model.graph.output)
        self._readers.update(name for node in model.graph.node for name in _values_read(node))
        self._model_inputs = {value.name for value in model.graph.input}
        self._model_inputs -= {tensor.name for tensor in model.graph.initializer}

    def continues(self, stack: Sequence[Any], node: Any, directions: int, units: int) -> bool:
        """Whether `node` reads the sequence of the top of `stack`, and nothing else ties them."""
        top = stack[-1]
        source, between = self._graph.origin(node.input[0], LAYOUT_OPS)
        outputs = {name for lower in stack for name in lower.output}
        return (
            all(self._readers[name] == 1 for name in (source, *(n.output[0] for n in between)))
            and not any(attributes_of(each).get("layout") for each in (top, node))
            and self._lengths(top) == self._lengths(node)
            and self._graph.feeds(top, node, directions, units)
            and self._upstream(node.input[_INITIAL_STATES]).isdisjoint(outputs)
        )

    def state_notes(self, node: Any, name: str) -> Iterator[str]:
        """Notes on an initial state that is neither zero nor an input of the model."""
        for source in self._copied_from(node.input[_INITIAL_STATES]):
            if source in self._model_inputs:
                continue
            try:
                if self._fill_or_constant(source).any():
                    yield (
                        f"The model stores an initial state for {name!r} that is not zero. "
                        "Pass it in yourself."
                    )
            except NotConstant:
                yield (
                    f"{name!r} takes its initial state from the value {source!r}. That state is "
                    "not part of the weights: pass it in yourself."
                )

    def input_notes(self, node: Any, name: str) -> Iterator[str]:
        """tf2onnx exports go_backwards as a forward node, whose inputs it reverses."""
        source = self._graph.producers.get(self._graph.origin(node.input[0], LAYOUT_OPS)[0])
        if source is not None and self._reverses(source):
            yield (
                f"The model reverses the inputs of {name!r}, as Keras's go_backwards does. That is "
                "not part of the weights: reverse them yourself."
            )

    def _reverses(self, node: Any) -> bool:
        steps = input_of(node, 4) if op_of(node) == "Slice" else ""
        try:
            return op_of(node) == "ReverseSequence" or bool(
                steps and min(self._graph.constant(steps)) < 0
            )
        except NotConstant:
            return False

    def _lengths(self, node: Any) -> str:
        return self._graph.origin(input_of(node, _LENGTHS), {"Identity", "Cast"})[0]

    def _fill_or_constant(self, name: str) -> Any:
        node = self._graph.producers.get(name)
        if node is not None and op_of(node) == "ConstantOfShape":
            return self._graph.fill_value(node)
        return self._graph.constant(name)

    def _copied_from(self, names: Sequence[str]) -> list[str]:
        """The values whose elements end up in `names` through ops that only copy."""
        sources, seen, pending = [], {""}, list(names)
        while pending:
            name = pending.pop()
            if name in seen:
                continue
            seen.add(name)
            node = self._graph.producers.get(name)
            if node is None or op_of(node) not in COPYING_OPS:
                sources.append(name)
            else:
                pending += node.input if op_of(node) == "Concat" else node.input[:1]
        return sources

    def _upstream(self, names: Sequence[str]) -> set[str]:
        """`names` and all the values that their elements are computed from."""
        found, pending = set(), list(names)
        while pending:
            name = pending.pop()
            if name and name not in found:
                found.add(name)
                if name in self._graph.producers:
                    pending += _values_read(self._graph.producers[name])
        return found


def _values_read(node: Any) -> Iterator[str]:
    """The values whose elements a node reads. The body of an If or Loop reads them by name."""
    if op_of(node) not in _SHAPE_OPS:
        yield from node.input
    for attribute in node.attribute:
        yield from (output.name for output in attribute.g.output)
        for inner in attribute.g.node:
            yield from _values_read(inner)
