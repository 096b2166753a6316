"""Finds the plain LSTMs and cuDNN GRUs in a program, however their cells spell the equations.

Each update is multiplied out into a sum of products. `z * h + (1 - z) * n` and `n + z * (h - n)`
then look the same, and so do one product for all gates and one for each.
"""

from __future__ import annotations

import collections
import itertools
from typing import Dict, Iterator, NamedTuple, Tuple

from ...compiler import Obstacle, Program
from ...compiler.program import CONSTANT, STATE, VECTOR
from ...compiler.stages import stages

# No gate has more terms, and without a bound a chain of products would grow exponentially.
_MOST_TERMS = 64
_NEITHER = "its step is neither a plain LSTM nor cuDNN's GRU"


class Columns(NamedTuple):
    """Some columns of a node's value."""

    node: int
    start: int
    width: int


Terms = Dict[Tuple[Columns, ...], float]  # Each product's sorted factors, and its coefficient.


class Affine(NamedTuple):
    """`sum(rows @ matrix) + sum(biases) + constant`, with the rows given by their node."""

    products: tuple[tuple[int, Columns], ...] = ()
    biases: tuple[Columns, ...] = ()
    constant: float = 0.0


class Gate(NamedTuple):
    of_inputs: Affine
    of_state: Affine


class Slot(NamedTuple):
    """A state, or one part of a state that joins several, and the node of its next value."""

    old: Columns
    new: int


class Layer(NamedTuple):
    """An LSTM with the gates i, j, f and o, or, if `c` is None, a GRU with z, r and h."""

    gates: tuple[Gate, ...]
    h: Slot
    c: Slot | None

    def inputs(self) -> list[int]:
        return sorted({rows for gate in self.gates for rows, _ in gate.of_inputs.products})


def layers_of(program: Program) -> list[Layer]:
    """Layers that hold all of the state, each after those it reads. Raises `Obstacle`."""
    reader = _Reader(program)
    slots = [slot for state, _ in program.updates for slot in slots_of(program, state)]
    found = (reader.lstm(h, slots) or reader.gru(h) for h in slots)
    layers = sorted(filter(None, found), key=lambda layer: layer.h.new)
    held = [slot for layer in layers for slot in (layer.h, layer.c) if slot]
    if not layers or sorted(held) != sorted(slots):
        raise Obstacle(_NEITHER)
    read = [*program.outputs, *(rows for layer in layers for rows in layer.inputs())]
    if any(program.nodes[n].op == STATE for n in between(program, layers, read)):
        raise Obstacle("the step reads more of a layer than its output, such as an LSTM's memory")
    return layers


def slots_of(program: Program, state: int) -> Iterator[Slot]:
    new, start = dict(program.updates)[state], 0
    for part in program.nodes[new].arguments if program.nodes[new].op == "concat" else [new]:
        width = program.nodes[part].width
        yield Slot(Columns(state, start, width), part)
        start += width


def between(program: Program, layers: list[Layer], ends: list[int]) -> list[int]:
    """The nodes that lead to `ends` from the operands and the layers' outputs, in order."""
    outputs = {layer.h.new for layer in layers}
    needed = set(ends) - outputs
    for n in reversed(range(len(program.nodes))):
        if n in needed:
            needed.update(set(program.nodes[n].arguments) - outputs)
    return sorted(needed)


class _Reader:
    def __init__(self, program: Program) -> None:
        self._nodes = program.nodes
        self._in_loops = {n for stage in stages(program) if stage.is_loop for n in stage.nodes}
        self._known: dict[Columns, Terms] = {}

    def lstm(self, h: Slot, slots: list[Slot]) -> Layer | None:
        """`c' = sigmoid(f) * c + sigmoid(i) * tanh(j)` and `h' = sigmoid(o) * tanh(c')`."""
        for o, squashed in self._pairs(self._whole(h.new), "sigmoid", "tanh"):
            if self._whole(h.new) != _sum((1, o, squashed)):
                continue
            memory = self._inside(squashed)
            for c, (f, old), (i, j) in itertools.product(
                slots, self._pairs(memory, "sigmoid", STATE), self._pairs(memory, "sigmoid", "tanh")
            ):
                if old == c.old and memory == self._whole(c.new) == _sum((1, f, old), (1, i, j)):
                    gates = [self._gate(gate, h) for gate in (i, j, f, o)]
                    return _layer(gates, h, c) if c.old.width == h.old.width else None
        return None

    def gru(self, h: Slot) -> Layer | None:
        """`h' = n + z * (h - n)`, where `n = tanh(x W + b + r * (h R + d))`."""
        new = self._whole(h.new)
        for z, n in self._pairs(new, "sigmoid", "tanh"):
            inside = self._inside(n)
            resets = {r for r, _ in self._pairs(inside, "sigmoid", "matmul")}
            if new != _sum((1, n), (1, z, h.old), (-1, z, n)) or len(resets) != 1:
                continue
            (r,) = resets
            scaled = {_without(factors, r): k for factors, k in inside.items() if r in factors}
            plain = {factors: k for factors, k in inside.items() if r not in factors}
            of_inputs, of_state = self._split(plain, h), self._split(scaled, h)
            if not of_inputs or not of_state or n.width != h.old.width:
                continue
            if not (of_inputs.of_state.products or of_state.of_inputs.products):
                recalled = of_state.of_inputs._replace(products=of_state.of_state.products)
                gates = [self._gate(z, h), self._gate(r, h), Gate(of_inputs.of_inputs, recalled)]
                return _layer(gates, h, None)
        return None

    def _gate(self, activation: Columns, h: Slot) -> Gate | None:
        return self._split(self._inside(activation), h) if activation.width == h.old.width else None

    def _split(self, terms: Terms, h: Slot) -> Gate | None:
        """The products with `h`, apart from the biases and the products with anything earlier."""
        of_inputs, of_state, biases = [], [], []
        for factors, coefficient in terms.items():
            if not factors:
                continue
            if len(factors) > 1 or coefficient != 1:
                return None
            term, node = factors[0], self._nodes[factors[0].node]
            if node.op == VECTOR:
                biases.append(term)
                continue
            if node.op != "matmul" or term.width != h.old.width:
                return None
            rows, matrix = node.arguments
            if self._whole(rows) == _sum((1, h.old)):
                of_state.append((h.old.node, term._replace(node=matrix)))
            elif term.node in self._in_loops:
                return None
            else:
                of_inputs.append((rows, term._replace(node=matrix)))
        constant = terms.get((), 0.0)
        return Gate(Affine(tuple(of_inputs), tuple(biases), constant), Affine(tuple(of_state)))

    def _pairs(self, terms: Terms, first: str, second: str) -> list[tuple[Columns, Columns]]:
        """The products of two factors with these ops."""
        pairs = (factors for factors in terms if len(factors) == 2)
        return [
            (a, b)
            for factors in pairs
            for a, b in itertools.permutations(factors)
            if (self._nodes[a.node].op, self._nodes[b.node].op) == (first, second)
        ]

    def _inside(self, activation: Columns) -> Terms:
        return self._terms(activation._replace(node=self._nodes[activation.node].arguments[0]))

    def _whole(self, n: int) -> Terms:
        return self._terms(Columns(n, 0, self._nodes[n].width))

    def _terms(self, columns: Columns) -> Terms:
        if self._nodes[columns.node].width == 1:  # It stands for the same number in every column.
            columns = Columns(columns.node, 0, 1)
        if columns not in self._known:
            terms = self._multiplied_out(columns)
            self._known[columns] = terms if len(terms) <= _MOST_TERMS else _sum((1, columns))
        return self._known[columns]

    def _multiplied_out(self, columns: Columns) -> Terms:
        node = self._nodes[columns.node]
        if node.op == CONSTANT:
            return _sum((node.attribute,))
        if node.op == "slice":
            start = columns.start + node.attribute
            return self._terms(Columns(node.arguments[0], start, columns.width))
        if node.op not in ("add", "subtract", "multiply"):
            return _sum((1, columns))
        left, right = (self._terms(columns._replace(node=n)).items() for n in node.arguments)
        if node.op == "multiply":
            return _sum(*((j * k, *a, *b) for a, j in left for b, k in right))
        sign = 1 if node.op == "add" else -1
        return _sum(*((k, *a) for a, k in left), *((sign * k, *b) for b, k in right))


def _sum(*products: tuple) -> Terms:  # type: ignore[type-arg]
    """Each product is a coefficient, followed by its factors."""
    terms: Terms = collections.defaultdict(float)
    for coefficient, *factors in products:
        terms[tuple(sorted(factors))] += coefficient
    return {factors: coefficient for factors, coefficient in terms.items() if coefficient}


def _without(factors: tuple[Columns, ...], factor: Columns) -> tuple[Columns, ...]:
    place = factors.index(factor)
    return factors[:place] + factors[place + 1 :]


def _layer(gates: list[Gate | None], h: Slot, c: Slot | None) -> Layer | None:
    layer = Layer(tuple(filter(None, gates)), h, c)
    return layer if len(layer.gates) == len(gates) and layer.inputs() else None
