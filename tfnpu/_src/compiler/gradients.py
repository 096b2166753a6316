"""Derives the backward program, which has the same form as the forward one and runs in reverse.

Its states are the gradients of the forward states, and its outputs those of the sequences. A
weight's gradient is one of its sums, so it is one large product instead of one for each step.
"""

from __future__ import annotations

import collections
import functools
import math
import operator
from typing import Any, Callable, NamedTuple, Sequence

from . import poles
from .program import (
    MATRIX,
    OPERANDS,
    RECORD,
    SEQUENCE,
    STATE,
    VECTOR,
    Builder,
    Program,
    Value,
    concat,
    needed,
    rewritten,
)
from .stages import with_ordered_sums

# These take less time to compute again than to save and read.
_CHEAP = {"add", "subtract", "multiply", "slice", "cast", "greater", "greater_equal"}
# The rules of these multiply by none of the forward program's rows, so zeros stay zeros.
_IGNORE_ROWS = {"add", "subtract", "cast", "concat", "matmul", "row_sum", "select", "widen"}


class Programs(NamedTuple):
    """A forward and a backward program.

    The backward program's operands are the forward program's, followed by the gradient of each
    forward result.

    Attributes:
        targets: For each backward result, the operand that it is a part of the gradient of.
    """

    forward: Program
    backward: Program
    targets: tuple[int, ...]

    def without_sequence_gradients(self) -> Programs:
        """The same forward program and records, with less for the backward one to compute."""
        backward = self.backward._replace(outputs=()).pruned()
        return Programs(self.forward, backward, self.targets[len(self.backward.outputs) :])


def _keep(mask: Value, d: Value) -> Value:
    return mask.apply("select", d, 0.0)


def _drop(mask: Value, d: Value) -> Value:
    return mask.apply("select", 0.0, d)


def _is_zero(d: Value) -> Value:
    return d.like(0).apply("greater_equal", d.apply("abs"))


def _of_product(d: Value, y: Value, a: Value, b: Value) -> list[Value | None]:
    if a.number != b.number:
        return [d * b, d * a]
    narrow = d.arguments[0] if d.node.op == "widen" else d  # As in a variance, which is common.
    return [narrow * 2 * a, None]


def _between(first_wins: Value, d: Value) -> list[Value]:
    return [_keep(first_wins, d), _drop(first_wins, d)]


# Each rule takes a result's gradient, the result and the arguments. It gives the arguments'
# gradients, which are TensorFlow's own also at ties: the first argument of a maximum takes all.
# An op with no rule, such as "floor" or "stop_gradient", passes nothing back.
_RULES: dict[str, Callable[..., Sequence[Value | None]]] = {
    "add": lambda d, y, a, b: [d, d],
    "subtract": lambda d, y, a, b: [d, -d],
    "multiply": _of_product,
    "divide": lambda d, y, a, b: [d / b, -(d / b * y)],
    "maximum": lambda d, y, a, b: _between(a.apply("greater_equal", b), d),
    "minimum": lambda d, y, a, b: _between(b.apply("greater_equal", a), d),
    "select": lambda d, y, mask, a, b: [None, *_between(mask, d)],
    "sigmoid": lambda d, y, x: [y.apply("sigmoid_gradient", d)],
    "tanh": lambda d, y, x: [y.apply("tanh_gradient", d)],
    "relu": lambda d, y, x: [y.apply("relu_gradient", d)],
    "softplus": lambda d, y, x: [d * x.apply("sigmoid")],
    "exp": lambda d, y, x: [d * y],
    "expm1": lambda d, y, x: [d * x.apply("exp")],
    "log": lambda d, y, x: [d / x],
    "log1p": lambda d, y, x: [d / (x + 1)],
    # A norm of zeros is common, and a gradient of zero must not turn into 0 / 0 there.
    "sqrt": lambda d, y, x: [_drop(_is_zero(d), d * 0.5 / y)],
    # In TensorFlow's order. The cube alone overflows float16 at a variance of 0.0006.
    "rsqrt": lambda d, y, x: [d * y * -0.5 * (y * y)],
    "abs": lambda d, y, x: [d * x.apply("sign")],
    "sign": lambda d, y, x: [d.zeros(x.width, x.dtype)],
    "sin": lambda d, y, x: [d * x.apply("cos")],
    "cos": lambda d, y, x: [-(d * x.apply("sin"))],
    "erf": lambda d, y, x: [d * ((-(x * x)).apply("exp") * (2 / math.sqrt(math.pi)))],
    "cast": lambda d, y, x: [d.cast(x.dtype)],
    "row_sum": lambda d, y, x: [d],  # It is widened later, unless something wide is added to it.
    "widen": lambda d, y, x: [d],
    "concat": lambda d, y, *parts: d.split(part.width for part in parts),
    "matmul": lambda d, y, a, matrix: [
        d.builder.add("matmul", [d, matrix], a.width, a.dtype, True)
    ],
}


@functools.lru_cache(maxsize=64)
def with_backward(program: Program, operand_count: int, fixed: frozenset[int]) -> Programs:
    """`program`, saving what its backward program needs. The `fixed` operands get no gradient."""
    both, targets = _Derivation(program, operand_count, fixed).run()
    records = _records(both, len(program.nodes))

    def read_record(builder: Builder, n: int, _: object) -> Value | None:
        node = both.nodes[n]
        if n not in records:
            return None
        return builder.add(RECORD, [], node.width, node.dtype, records.index(n))

    backward = rewritten(both, Builder(), read_record).pruned()
    forward = program._replace(records=tuple(records))
    return Programs(with_ordered_sums(forward), with_ordered_sums(backward), targets)


class _Derivation:
    """Reverse-mode differentiation of one step. The new nodes follow the forward ones."""

    def __init__(self, program: Program, operand_count: int, fixed: frozenset[int]) -> None:
        self._program, self._builder = program, Builder(program.nodes)
        self._operand_count = operand_count
        self._terms: dict[int, list[Value]] = collections.defaultdict(list)
        self._slices: dict[int, list[tuple[int, Value]]] = collections.defaultdict(list)
        self._side_poles = poles.in_side_results(program)
        self._varies: list[bool] = []  # Whether a node depends on an operand that needs a gradient.
        for node in program.nodes:
            passes_on = node.op == "slice" or node.op in _RULES
            varies = passes_on and any(self._varies[n] for n in node.arguments)
            is_source = node.op in OPERANDS and node.attribute not in fixed
            self._varies.append((varies or is_source) and node.dtype != "bool")

    def run(self) -> tuple[Program, tuple[int, ...]]:
        program = self._program
        for result, n in enumerate(program.outputs):
            self._add(n, self._upstream(SEQUENCE, result, n))
        d_states = {}
        for result, (state, new) in enumerate(program.updates, len(program.outputs)):
            d_states[state] = self._upstream(STATE, result, new)
            self._add(new, d_states[state])

        # Each backward result, with the operand that it is for.
        outputs: list[tuple[int, Any]] = []
        updates: list[tuple[int, Any]] = []
        sums: list[tuple[int, Any]] = []
        for n in reversed(range(len(program.nodes))):
            value, d = Value(self._builder, n), self._total(n)
            op, operand = value.node.op, value.node.attribute
            if op == STATE:
                d = d or d_states[n].zeros(value.width, value.dtype)
                updates.append((operand, (d_states[n].number, d.number)))
            elif d is None:
                continue
            elif op == SEQUENCE:
                outputs.append((operand, d.number))
            elif op == VECTOR:
                sums.append((operand, (d.number,)))
            elif op == "slice":
                self._slices[value.node.arguments[0]].append((value.node.attribute, d))
            else:
                arguments = value.arguments
                for argument, term in zip(arguments, self._by_rule(d, value)):
                    if term is not None:
                        self._add(argument.number, term)
                if op == "matmul" and self._varies[arguments[1].number]:
                    assert arguments[1].node.op == MATRIX
                    rows = arguments[0]
                    if n in self._side_poles:
                        rows = _drop(_is_zero(d.apply("abs").row_sum()), rows)
                    sums.append((arguments[1].node.attribute, (rows.number, d.number)))
        ends = [tuple(result for _, result in kind) for kind in (outputs, updates, sums)]
        both = Program(tuple(self._builder.nodes), ends[0], ends[1], ends[2], reverse=True)
        return both, tuple(operand for operand, _ in outputs + updates + sums)

    def _by_rule(self, d: Value, value: Value) -> Sequence[Value | None]:
        terms = _RULES[value.node.op](d, value, *value.arguments)
        if value.number not in self._side_poles or value.node.op in _IGNORE_ROWS:
            return terms
        return [term and _drop(_is_zero(d), term) for term in terms]

    def _upstream(self, kind: str, result: int, n: int) -> Value:
        node = self._program.nodes[n]
        return self._builder.add(kind, [], node.width, node.dtype, self._operand_count + result)

    def _add(self, n: int, term: Value) -> None:
        if self._varies[n]:
            was_widened = term.width > self._program.nodes[n].width
            self._terms[n].append(term.row_sum() if was_widened else term)

    def _total(self, n: int) -> Value | None:
        width = self._program.nodes[n].width
        terms = self._terms[n] + ([_joined(self._slices[n], width)] if self._slices[n] else [])
        if not terms:
            return None
        return functools.reduce(operator.add, sorted(terms, key=lambda t: t.width)).widened(width)


def _joined(slices: list[tuple[int, Value]], width: int) -> Value:
    """The gradient of a whole value from those of its slices, which may overlap or leave gaps."""
    cuts = sorted({0, width, *(cut for start, d in slices for cut in (start, start + d.width))})
    parts, any_slice = [], slices[0][1]
    for low, high in zip(cuts, cuts[1:]):
        terms = [d.columns(low - s, high - low) for s, d in slices if s <= low < s + d.width]
        terms = terms or [any_slice.zeros(high - low, any_slice.dtype)]
        parts.append(functools.reduce(operator.add, terms))
    return concat(parts)


def _records(both: Program, forward_count: int) -> list[int]:
    """The forward nodes to save: those that the backward nodes read, and cannot cheaply redo."""
    backward_nodes = [both.nodes[n] for n in needed(both) if n >= forward_count]
    read = {*both.exported(), *(a for node in backward_nodes for a in node.arguments)}
    records: list[int] = []
    at_hand: set[int] = set()
    for n, node in enumerate(both.nodes[:forward_count]):
        is_given = not node.arguments and node.op != STATE
        if is_given or (node.op in _CHEAP and at_hand.issuperset(node.arguments)):
            at_hand.add(n)
        elif n in read:
            records.append(n)
            at_hand.add(n)
    return records
