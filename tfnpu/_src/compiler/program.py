"""A cell's step as a small program over `[rows, width]` values, in which rows never interact."""

from __future__ import annotations

from typing import Any, Callable, Iterable, NamedTuple

# The nodes that take no arguments. The first four are operands, which the program's caller passes.
SEQUENCE = "sequence"  # Other rows at each step, such as the inputs.
STATE = "state"  # Starts as its operand, and after each step becomes the value of its update.
VECTOR = "vector"  # One row that all rows and steps share, such as a bias.
MATRIX = "matrix"  # The right side of a product.
RECORD = "record"  # A value that the forward program saved for the backward program.
CONSTANT = "constant"  # One number.

OPERANDS = (SEQUENCE, STATE, VECTOR, MATRIX)
SHARED = (VECTOR, MATRIX, CONSTANT)  # All other nodes have rows.
BUNDLE = "bundle"  # A "concat" that stays in the loop that computes its parts.
COMPARISONS = ("greater", "greater_equal")


class Node(NamedTuple):
    """One value. An argument of width 1 stands for the same number in every column.

    Attributes:
        arguments: The numbers of earlier nodes.
        attribute: An operand's or a record's number, a constant's value, the first column of a
            "slice", or whether a "matmul" transposes its matrix.
    """

    op: str
    arguments: tuple[int, ...]
    width: int
    dtype: str
    attribute: Any = None


class Program(NamedTuple):
    """Nodes, and the numbers of those that matter after a step. Equal programs share their traces.

    Its results are the outputs of all steps, then the last states, then the sums.

    Attributes:
        updates: Each state, and its value for the next step.
        sums: Totals over all rows and steps. `(a,)` adds up the rows of `a`, and `(a, b)` is the
            product of `a`, transposed, with `b`.
        records: What it saves for its backward program.
        reverse: Whether it starts at each row's last step.
    """

    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]
    updates: tuple[tuple[int, int], ...]
    sums: tuple[tuple[int, ...], ...] = ()
    records: tuple[int, ...] = ()
    reverse: bool = False

    def exported(self) -> list[int]:
        """The nodes whose values at every step are needed once the steps are over."""
        return [*self.outputs, *self.records, *(n for factors in self.sums for n in factors)]

    def operands(self, *kinds: str) -> dict[int, Node]:
        """The nodes of these kinds, by their operand's number."""
        return {node.attribute: node for node in self.nodes if node.op in kinds}

    def pruned(self) -> Program:
        """Without the nodes that no result needs."""
        return rewritten(self, Builder(), lambda builder, n, arguments: None)


class Value:
    """A node of a program that is being built, with arithmetic operators that add more."""

    def __init__(self, builder: Builder, number: int) -> None:
        self.builder, self.number = builder, number
        self.node = builder.nodes[number]
        self.width, self.dtype = self.node.width, self.node.dtype

    @property
    def arguments(self) -> list[Value]:
        return [Value(self.builder, n) for n in self.node.arguments]

    def apply(self, op: str, *others: Value | float) -> Value:
        """An elementwise op. Plain numbers take the dtype of the last value among the arguments."""
        dtype = [value for value in (self, *others) if isinstance(value, Value)][-1].dtype
        arguments = [self, *(self.builder.value_of(other, dtype) for other in others)]
        width = max(argument.width for argument in arguments)
        # The op spreads a narrow argument by itself. TensorFlow's gradient ops do not.
        narrow = [each.arguments[0] if each.node.op == "widen" else each for each in arguments]
        if max(each.width for each in narrow) == width and not op.endswith("_gradient"):
            arguments = narrow
        return self.builder.add(op, arguments, width, "bool" if op in COMPARISONS else dtype)

    def like(self, number: float) -> Value:
        return self.builder.value_of(number, self.dtype)

    def columns(self, start: int, width: int) -> Value:
        if (start, width) == (0, self.width):
            return self
        if self.node.op == "slice":
            return self.arguments[0].columns(self.node.attribute + start, width)
        if self.node.op == "concat":
            offset = start
            for part in self.arguments:
                if 0 <= offset <= part.width - width:
                    return part.columns(offset, width)
                offset -= part.width
        return self.builder.add("slice", [self], width, self.dtype, start)

    def split(self, widths: Iterable[int]) -> list[Value]:
        parts, start = [], 0
        for width in widths:
            parts.append(self.columns(start, width))
            start += width
        return parts

    def row_sum(self) -> Value:
        return self if self.width == 1 else self.builder.add("row_sum", [self], 1, self.dtype)

    def widened(self, width: int) -> Value:
        return self if self.width == width else self.builder.add("widen", [self], width, self.dtype)

    def cast(self, dtype: str) -> Value:
        return self if self.dtype == dtype else self.builder.add("cast", [self], self.width, dtype)

    def zeros(self, width: int, dtype: str) -> Value:
        """As many rows as this value has, all zero."""
        return self.builder.add("zeros", [self], width, dtype)

    def __matmul__(self, matrix: Value) -> Value:
        return self.builder.add("matmul", [self, matrix], matrix.width, self.dtype, False)

    def __add__(self, other: Value | float) -> Value:
        if isinstance(other, Value):
            for kept, taken in ((self, other), (other, self)):
                if (
                    taken.node.op == "multiply"
                    and taken.arguments[1].number == self.like(-1).number
                ):
                    return kept - taken.arguments[0]
        return self.apply("add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self.apply("subtract", other)

    def __mul__(self, other: Value | float) -> Value:
        return self.apply("multiply", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self.apply("divide", other)

    def __neg__(self) -> Value:
        return self * -1.0


def concat(parts: list[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    return parts[0].builder.add("concat", parts, sum(p.width for p in parts), parts[0].dtype)


class Builder:
    """Collects nodes, each distinct one once."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self.nodes = list(nodes)
        self._numbers = {node: n for n, node in enumerate(self.nodes)}

    def add(
        self, op: str, arguments: Iterable[Value], width: int, dtype: str, attribute: Any = None
    ) -> Value:
        node = Node(op, tuple(value.number for value in arguments), width, dtype, attribute)
        if node not in self._numbers:
            self._numbers[node] = len(self.nodes)
            self.nodes.append(node)
        return Value(self, self._numbers[node])

    def value_of(self, value: Value | float, dtype: str) -> Value:
        return value if isinstance(value, Value) else self.add(CONSTANT, [], 1, dtype, float(value))


Rewrite = Callable[[Builder, int, "dict[int, Value]"], "Value | None"]


def rewritten(program: Program, builder: Builder, rewrite: Rewrite) -> Program:
    """A copy of the nodes that the results need.

    `rewrite(builder, number, copies)` gives what stands for a node, or None to copy it as it is.
    """
    copies: dict[int, Value] = {}
    for n in sorted(needed(program)):
        node, new = program.nodes[n], rewrite(builder, n, copies)
        copies[n] = new or builder.add(node.op, [copies[a] for a in node.arguments], *node[2:])

    def renumbered(numbers: Any) -> Any:
        return copies[numbers].number if isinstance(numbers, int) else (*map(renumbered, numbers),)

    ends = renumbered((program.outputs, program.updates, program.sums, program.records))
    return Program(tuple(builder.nodes), *ends)._replace(reverse=program.reverse)


def needed(program: Program) -> set[int]:
    live = {*program.exported(), *(n for update in program.updates for n in update)}
    for n in reversed(range(len(program.nodes))):
        if n in live:
            live.update(program.nodes[n].arguments)
    return live
