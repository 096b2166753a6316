"""Writes a program in the form that the kernel reads. `kernel/program.h` describes that form."""

from __future__ import annotations

import enum
import functools
from typing import Any, NamedTuple

import numpy as np

from ...compiler import Program, Programs
from ...compiler.program import CONSTANT, MATRIX, RECORD, SEQUENCE, SHARED, STATE, VECTOR
from ...compiler.stages import stages

_FORMAT = 1
# The kernel's limit is far higher, because the backward program has more instructions.
_MOST_NODES = 1000

# Saved graphs hold these numbers, so the two lists may only grow at their ends.
_Kind = enum.IntEnum(
    "_Kind",
    "SCRATCH CONSTANT VECTOR MATRIX TRANSPOSED_MATRIX SEQUENCE STATE OUTPUT SUM RECORD",
    start=0,
)
OPS = """
    bulk_stage loop_stage matmul matmul_add column_sum product_sum row_sum copy
    add subtract multiply divide maximum minimum greater greater_equal select
    sigmoid tanh relu sigmoid_gradient tanh_gradient relu_gradient
    abs sign sqrt rsqrt floor exp expm1 log log1p softplus erf sin cos
""".split()  # noqa: SIM905

# These are the same numbers as their argument, since booleans are floats here too.
_ALIASES = ("cast", "stop_gradient", "slice")
_GIVEN = {VECTOR: _Kind.VECTOR, SEQUENCE: _Kind.SEQUENCE}


class Words(NamedTuple):
    forward: Any
    backward: Any


class _Columns(NamedTuple):
    buffer: int
    start: int
    width: int


def obstacle(program: Program) -> str | None:
    for node in program.nodes:
        if node.dtype not in ("float32", "bool"):
            return f"it computes in float32, not {node.dtype}"
    if len(program.nodes) > _MOST_NODES:
        return f"the step has more than {_MOST_NODES} ops"
    return None


@functools.lru_cache(maxsize=64)
def encode(programs: Programs) -> Words:
    widths = [programs.forward.nodes[n].width for n in programs.forward.records]
    return Words(*(_Encoder(program, widths).words() for program in programs[:2]))


class _Encoder:
    """Gives each value a home, where its instruction writes it, and copies it to any other."""

    def __init__(self, program: Program, record_widths: list[int]) -> None:
        self._program, self._nodes = program, program.nodes
        self._buffers: list[tuple[int, int, int, int]] = []
        self._instructions: list[list[int]] = []
        self._homes: dict[int, _Columns] = {}
        self._matrices: dict[Any, _Columns] = {}
        # Every place that needs a node's value. The results come first, in their order.
        self._targets: list[list[_Columns]] = [[] for _ in self._nodes]
        for n in program.outputs:
            self._targets[n].append(self._buffer(_Kind.OUTPUT, self._nodes[n].width))
        self._states = {
            n: self._buffer(_Kind.STATE, self._nodes[n].width, source=self._nodes[n].attribute)
            for n, _ in program.updates
        }
        self._sums = [self._sum_buffer(factors) for factors in program.sums]
        self._records = [self._buffer(_Kind.RECORD, width) for width in record_widths]
        for n, record in zip(program.records, self._records):
            self._targets[n].append(record)
        self._place_concatenations()

    def words(self) -> Any:
        for stage in stages(self._program):
            self._emit("loop_stage" if stage.is_loop else "bulk_stage")
            for n in stage.nodes:
                self._compute(n)
            for state, new in self._program.updates:
                if state in stage.nodes:
                    self._emit("copy", self._states[state], self._homes[new])
        for total, factors in zip(self._sums, self._program.sums):
            op = "column_sum" if len(factors) == 1 else "product_sum"
            self._emit(op, total, *(self._homes[n] for n in factors))
        header = [_FORMAT, int(self._program.reverse), len(self._buffers), len(self._instructions)]
        rows = [header, *self._buffers, *self._instructions]
        return np.array([word for row in rows for word in row], np.int32)

    def _place_concatenations(self) -> None:
        """Parts are written side by side, so that joining them takes no instruction."""
        for n in reversed(range(len(self._nodes))):
            if self._nodes[n].op == "concat":
                buffer, start, _ = self._homes[n] = self._new_home(n)
                for part in self._nodes[n].arguments:
                    self._targets[part].append(_Columns(buffer, start, self._nodes[part].width))
                    start += self._nodes[part].width

    def _compute(self, n: int) -> None:
        node = self._nodes[n]
        if node.op == MATRIX:
            return
        if node.op == CONSTANT:
            self._homes[n] = self._constant(node.attribute)
        elif node.op in _GIVEN:
            self._homes[n] = self._buffer(_GIVEN[node.op], node.width, source=node.attribute)
        elif node.op == RECORD:
            self._homes[n] = self._records[node.attribute]
        elif node.op in _ALIASES:
            buffer, start, _ = self._homes[node.arguments[0]]
            self._homes[n] = _Columns(buffer, start + (node.attribute or 0), node.width)
        elif node.op != "concat":
            self._homes[n] = self._new_home(n)
            op, arguments = self._instruction(n)
            self._emit(op, self._homes[n], *arguments)
        assert node.op not in SHARED or not self._targets[n]
        for target in self._targets[n]:
            self._emit("copy", target, self._homes[n])

    def _instruction(self, n: int) -> tuple[str, list[_Columns]]:
        node = self._nodes[n]
        if node.op == STATE:  # A copy, which the update at the end of the step cannot disturb.
            return "copy", [self._states[n]]
        if node.op == "zeros":
            return "copy", [self._constant(0)]
        if node.op != "matmul":
            return "copy" if node.op == "widen" else node.op, [
                self._homes[a] for a in node.arguments
            ]
        rows, matrix, *addend = node.arguments
        key = (matrix, node.attribute)
        if key not in self._matrices:
            kind = _Kind.TRANSPOSED_MATRIX if node.attribute else _Kind.MATRIX
            height, source = self._nodes[rows].width, self._nodes[matrix].attribute
            self._matrices[key] = self._buffer(kind, node.width, height, source)
        arguments = [self._homes[rows], self._matrices[key], *(self._homes[a] for a in addend)]
        return "matmul_add" if addend else "matmul", arguments

    def _new_home(self, n: int) -> _Columns:
        targets = self._targets[n]
        return targets.pop() if targets else self._buffer(_Kind.SCRATCH, self._nodes[n].width)

    def _sum_buffer(self, factors: tuple[int, ...]) -> _Columns:
        *height, width = (self._nodes[n].width for n in factors)
        return self._buffer(_Kind.SUM, width, *height)

    def _constant(self, number: float) -> _Columns:
        return self._buffer(_Kind.CONSTANT, 1, source=int(np.float32(number).view(np.int32)))

    def _buffer(self, kind: int, width: int, height: int = 0, source: int = 0) -> _Columns:
        self._buffers.append((kind, width, height, source))
        return _Columns(len(self._buffers) - 1, 0, width)

    def _emit(self, op: str, *columns: _Columns) -> None:
        words = [word for each in columns for word in each]
        self._instructions.append([OPS.index(op), *words, *[0] * (12 - len(words))])
