"""A GraphDef as nodes that can be followed in both directions. It is never imported or run."""

from __future__ import annotations

import collections
import re
from typing import Any, Container, Iterable, Iterator, NamedTuple, Sequence

import numpy as np
import tensorflow as tf

from ...model import WeightsError

# Each of these gives the value of its first input.
_PASSING = {"Cast", "Enter", "Identity", "ReadVariableOp", "RefEnter", "RefSwitch", "Snapshot"}
_PASSING |= {"StopGradient", "Switch"}
_VARIABLES = ("Const", "VarHandleOp", "Variable", "VariableV2")
# For the ops that call functions: the attributes that name them, and the first input passed on.
_CALLS = {
    **dict.fromkeys(["PartitionedCall", "StatefulPartitionedCall"], (("f",), 0)),
    **dict.fromkeys(["StatelessWhile", "While"], (("body",), 0)),
    **dict.fromkeys(["If", "StatelessIf"], (("then_branch", "else_branch"), 1)),
}
_MOST_NODES = 2_000_000  # Functions that call each other can claim any number.


class Value(NamedTuple):
    node: str
    output: int = 0


class Node(NamedTuple):
    op: str
    inputs: Sequence[Value]
    attributes: Any


_MISSING = Node("", (), {})


class Graph:
    """Each call of a function is replaced with its body. A loop's variable becomes a Merge."""

    def __init__(self, graph_def: Any) -> None:
        self._nodes: dict[str, Node] = {}
        self._returned: dict[Value, list[Value]] = collections.defaultdict(list)  # By call output
        self._functions = {each.signature.name: each for each in graph_def.library.function}
        self._add(graph_def.node, "")
        self._ops = {node.op for node in self._nodes.values()}
        self._readers: dict[str, list[str]] = collections.defaultdict(list)
        self._variables: dict[str, list[str]] = collections.defaultdict(list)
        for name, node in self._nodes.items():
            for value in node.inputs:
                self._readers[value.node].append(name)
            if node.op in _VARIABLES:
                self._variables[self._variable_name(name)].append(name)

    def __getitem__(self, name: str) -> Node:
        return self._nodes.get(name, _MISSING)

    def has_variable(self, name: str) -> bool:
        return name in self._variables

    def has_op(self, op: str) -> bool:
        return op in self._ops

    def origin(self, value: Value) -> Value:
        """Where a value is computed, before the ops that only pass it on."""
        for _ in self._nodes:  # A damaged graph may have a cycle.
            node = self[value.node]
            if node.op not in _PASSING or not node.inputs:
                break
            value = node.inputs[0]
        return value

    def variable(self, value: Value) -> str | None:
        """The name of the variable, or of the frozen constant, that has this value."""
        name = self.origin(value).node
        node = self[name]
        if node.op in ("Concat", "ConcatV2"):  # The parts of a partitioned variable
            part = self.origin(node.inputs[node.op == "Concat"]).node
            return self._variable_name(part) if part.endswith("/part_0") else None
        return self._variable_name(name) if node.op in _VARIABLES else None

    def number(self, value: Value) -> float | None:
        """The value of a constant float scalar."""
        node = self[self.origin(value).node]
        tensor = node.attributes["value"].tensor if node.op == "Const" else None
        if tensor is None or tensor.tensor_shape.dim or not tf.as_dtype(tensor.dtype).is_floating:
            return None
        return as_typed(tf.make_ndarray(tensor)[()])

    def readers(self, variable: str) -> list[str]:
        """The nodes that compute with a variable's value."""
        nodes = self.downstream(
            self._variables.get(variable, ()), {*_PASSING, "Concat", "ConcatV2"}
        )
        return [name for name in nodes if variable in map(self.variable, self[name].inputs)]

    def downstream(self, starts: Iterable[str], through: Container[str]) -> Iterator[str]:
        """The nodes that `starts` feed, directly or by way of the ops in `through`."""
        pending, seen = collections.deque(starts), set()
        while pending:
            for name in self._readers.get(pending.popleft(), ()):
                if name not in seen:
                    seen.add(name)
                    yield name
                    if self[name].op in through or self[name].op in _PASSING:
                        pending.append(name)

    def reached(self, starts: Iterable[str], up_to: str = "") -> set[str]:
        """The nodes that `starts` feed by way of any op but `up_to`."""
        return set(self.downstream(starts, self._ops - {up_to}))

    def upstream(self, start: Value, through: Container[str]) -> set[Value]:
        """The values that `start` is, or is made from by calls and the ops in `through`."""
        pending, seen = [start], set()
        while pending:
            value = self.origin(pending.pop())
            if value not in seen:
                seen.add(value)
                pending += self[value.node].inputs if self[value.node].op in through else ()
                pending += self._returned.get(value, ())
        return seen

    def _variable_name(self, name: str) -> str:
        node = self[name]
        if node.op == "VarHandleOp" and "shared_name" in node.attributes:
            name = node.attributes["shared_name"].s.decode() or name
        return re.sub(r"/part_\d+$", "", unfolded(name))

    def _add(self, nodes: Iterable[Any], scope: str) -> None:
        for node in nodes:
            inputs = [_value(text, scope) for text in node.input if not text.startswith("^")]
            self._nodes[scope + node.name] = Node(node.op, inputs, node.attr)
            attributes, first = _CALLS.get(node.op, ((), 0))
            for attribute in attributes:
                function = self._functions.get(node.attr[attribute].func.name)
                if function is not None:
                    inner = f"{scope}{node.name}>{attribute}>"
                    self._add_call(function, inner, inputs[first:], is_loop=attribute == "body")
                    for output, result in enumerate(function.signature.output_arg):
                        returned = _value(function.ret[result.name], inner)
                        self._returned[Value(scope + node.name, output)].append(returned)

    def _add_call(self, function: Any, scope: str, passed: list[Value], is_loop: bool) -> None:
        if len(self._nodes) > _MOST_NODES:
            raise WeightsError("The graph's functions unfold into too many nodes to be read.")
        self._add(function.node_def, scope)
        signature = function.signature
        for position, (argument, value) in enumerate(zip(signature.input_arg, passed)):
            name = scope + argument.name
            node = Node("Identity", [value], {})
            if is_loop:
                returned = _value(function.ret[signature.output_arg[position].name], scope)
                if self.origin(returned).node != name:
                    node = Node("Merge", [value, returned], {})
            self._nodes[name] = node


def unfolded(name: str) -> str:
    """A constant's name without what the `fold_constants` transform adds to a variable's."""
    return re.sub(r"/read/_\d+__cf__\d+$", "", name)


def as_typed(number: Any) -> float:
    """The shortest decimal that has this value in its own precision: 0.7, not 0.699999988."""
    return float(str(number if isinstance(number, np.floating) else np.float32(number)))


def _value(text: str, scope: str) -> Value:
    """A graph writes `node:1`, and a function `node:output:1`."""
    name, *rest = text.split(":")
    return Value(scope + name, int(rest[-1]) if rest else 0)
