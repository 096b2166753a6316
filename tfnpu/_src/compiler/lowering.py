"""Turns a traced step into a program, or names the op that is in the way.

A tensor of the trace is either outside the loop, the same at every step, or it is `_Rows`: a value
of the program. Every op on rows has to treat each row alone and alike, because the engines reorder
the rows, run those of many steps together, and share them among threads.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import operator
from typing import Any, Callable, NamedTuple, Sequence

import numpy as np
import tensorflow as tf

from . import columns, outside, poles, vocabulary
from .outside import Outside
from .program import MATRIX, SEQUENCE, STATE, VECTOR, Builder, Program, Value, concat
from .tracing import DRAWS, READS, Obstacle, Trace

_READS_ONLY_SHAPE = {"OnesLike", "Rank", "Shape", "Size", "ZerosLike"}
_KEEPS_ORDER = {"EnsureShape", "ExpandDims", "Identity", "Reshape", "Snapshot", "Squeeze"}
_DTYPES = (tf.float16, tf.bfloat16, tf.float32, tf.float64, tf.bool)
# One op that becomes more slices than this is faster as it is, in the loop.
_MOST_RUNS = 4


@dataclasses.dataclass(frozen=True)
class CompiledStep:
    """A program, and how to make its operands.

    Attributes:
        fixed: The operands that need no gradient, such as random draws.
    """

    program: Program
    fixed: frozenset[int]
    trace: Trace
    _makers: tuple[Callable[[Outside], tf.Tensor], ...]
    _shape_readers: tuple[tuple[tf.Operation, int], ...]

    def operands(self, inputs: Any, state: Any, steps: Any, batch: Any) -> list[tf.Tensor]:
        """Sequences `[steps, batch, width]`, states `[batch, width]`, vectors and matrices."""
        around = Outside(self.trace, tf.nest.flatten(inputs), tf.nest.flatten(state), steps, batch)
        for operation, width in self._shape_readers:
            around.stand_in_for_rows(operation, width)
        return [make(around) for make in self._makers]


def lower(trace: Trace) -> CompiledStep:
    """Raises `Obstacle` for a step that is not made of the vocabulary."""
    return _Lowering(trace).run()


class _Form(enum.Enum):
    ROWS = "[batch, width]"
    BROADCAST = "random draws that all rows share, which only elementwise ops may spread over them"
    RESHAPED = "the rows' numbers in their order, but in another shape, such as [batch]"


class _Rows(NamedTuple):
    value: Value
    form: _Form = _Form.ROWS


class _Lowering:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._builder = trace, Builder()
        self._rows: dict[str, _Rows | None] = {}  # None is for rows that no program can hold.
        self._makers: list[Callable[[Outside], tf.Tensor]] = []
        self._operands: dict[Any, Value] = {}
        self._fixed: set[int] = set()
        self._trainable = set(trace.captures)  # What is outside and may need a gradient.
        self._shape_readers: list[tuple[tf.Operation, int]] = []

    def run(self) -> CompiledStep:
        call = self._trace.call
        for n, tensor in enumerate(call.inputs):
            self._add_argument(tensor, SEQUENCE, functools.partial(Outside.sequence, n=n))
        for n, tensor in enumerate(call.state):
            self._add_argument(tensor, STATE, functools.partial(Outside.first_state, n=n))
        for operation in self._live_operations():
            self._lower(operation)
        outputs = [self._result(tensor, "output").number for tensor in call.output]
        updates = [
            (self._result(old, "state").number, self._result(new, "state").number)
            for old, new in zip(call.state, call.new_state)
        ]
        program = Program(tuple(self._builder.nodes), tuple(outputs), tuple(updates)).pruned()
        makers, readers = tuple(self._makers), tuple(self._shape_readers)
        return CompiledStep(program, frozenset(self._fixed), self._trace, makers, readers)

    def _live_operations(self) -> list[tf.Operation]:
        call, live = self._trace.call, []
        needed = {tensor.name for tensor in call.output + call.new_state}
        given = {*self._trace.captures, *self._rows}
        for operation in reversed(self._trace.operations):
            if any(t.name in needed and t.name not in given for t in operation.outputs):
                needed.update(tensor.name for tensor in operation.inputs)
                live.append(operation)
        return live[::-1]

    def _add_argument(self, tensor: tf.Tensor, kind: str, make: Callable[..., tf.Tensor]) -> None:
        width = tensor.shape[1:].num_elements() if tensor.shape.rank else None
        self._rows[tensor.name] = None
        if width and tensor.dtype in _DTYPES and self._has_batch(tensor):
            value = self._operand(tensor.name, kind, width, tensor, lambda o: make(o, width=width))
            form = _Form.ROWS if tensor.shape.rank == 2 else _Form.RESHAPED
            self._rows[tensor.name] = _Rows(value, form)

    def _has_batch(self, tensor: tf.Tensor) -> bool:
        batch = self._trace.static_batch
        # Beside a batch of unknown size, a single row is one that all rows share.
        is_shared = batch is None and tensor.shape[:1].num_elements() == 1
        return tensor.shape[:1].is_compatible_with([batch]) and not is_shared

    def _result(self, tensor: tf.Tensor, role: str) -> Value:
        rows = self._rows.get(tensor.name, ...)
        is_rows = rows is ... or (rows is not None and rows.form is _Form.ROWS)
        if not (
            is_rows and _width(tensor) and self._has_batch(tensor) and tensor.dtype.is_floating
        ):
            raise Obstacle(
                f"its {role} holds {tensor.dtype.name} of the shape {tensor.shape}, and not "
                "floating-point numbers of the shape [batch, width]"
            )
        return self._full_rows(tensor)

    def _lower(self, operation: tf.Operation) -> None:
        kind = operation.type
        on_rows = [tensor for tensor in operation.inputs if tensor.name in self._rows]
        results: Sequence[_Rows | None]
        try:
            if kind in DRAWS and not on_rows:
                results = [self._draws(operation.outputs[0])]
            elif not on_rows:
                _require(outside.can_copy(operation))
                if kind in READS or any(t.name in self._trainable for t in operation.inputs):
                    self._trainable.update(tensor.name for tensor in operation.outputs)
                return
            elif kind in _READS_ONLY_SHAPE:
                self._shape_readers.append((operation, self._full_rows(on_rows[0]).width))
                return
            else:
                results = self._on_rows(operation)
        except _Unsupported as error:
            raise Obstacle(f"the step has the op {kind}{error}") from None
        self._rows.update(zip((tensor.name for tensor in operation.outputs), results))

    def _on_rows(self, operation: tf.Operation) -> Sequence[_Rows | None]:
        kind, inputs, result = operation.type, list(operation.inputs), operation.outputs[0]
        if kind == "Erfc":  # A program computes 1 - erf, which loses the digits of a small result.
            _require(not poles.magnifies_small_values(result), " before a logarithm or a division")
        if kind in vocabulary.ELEMENTWISE:
            return [self._elementwise(operation, vocabulary.ELEMENTWISE[kind], inputs)]
        if kind == "Pow":
            exponent = self._number(inputs[1])
            _require(exponent in vocabulary.POWERS, " with an uncommon or changing exponent")
            power = vocabulary.POWERS[exponent]  # type: ignore[index]
            return [self._elementwise(operation, lambda op, x: power(x), inputs[:1])]
        if kind in _KEEPS_ORDER:
            _require(not any(tensor.name in self._rows for tensor in inputs[1:]))
            return [self._reshaped(inputs[0], result)]
        if kind == "Transpose":  # tf.tensordot may make one that does nothing.
            _require(self._static(inputs[1]) == [0, 1])
            return [_Rows(self._full_rows(inputs[0]))]
        if kind == "IdentityN":
            return [self._rows.get(tensor.name) for tensor in inputs]
        if kind in vocabulary.BLOCK_CELLS:
            values = vocabulary.BLOCK_CELLS[kind](operation, self._vector_or_rows, self._product)
            return list(map(_Rows, values))
        if kind == "MatMul":
            _require(not operation.get_attr("transpose_a"), ", which sums over the rows")
            parts = [self._full_rows(inputs[0])]
            return [_Rows(self._product(parts, inputs[1], operation.get_attr("transpose_b")))]
        if kind == "Einsum":
            transposed = columns.transposes_matrix(operation.get_attr("equation").decode())
            _require(transposed is not None and inputs[1].shape.rank == 2)
            return [_Rows(self._product([self._full_rows(inputs[0])], inputs[1], bool(transposed)))]
        if kind == "ConcatV2":
            self._require_columns(inputs[-1])
            return [_Rows(concat([self._full_rows(tensor) for tensor in inputs[:-1]]))]
        if kind in ("Split", "SplitV"):
            axis, whole = inputs if kind == "Split" else (inputs[2], inputs[0])
            self._require_columns(axis)
            widths = list(map(_width, operation.outputs))
            _require(all(widths), " with parts whose width is unknown or zero")
            return list(map(_Rows, self._full_rows(whole).split(widths)))
        if kind in ("Slice", "StridedSlice"):
            return [self._slice(operation)]
        if kind in ("Pack", "Unpack"):
            return self._along_second_axis(operation)
        if kind == "Tile":
            value = self._full_rows(inputs[0])
            rows, times = self._static(inputs[1])
            _require(rows == 1, ", which repeats the rows")
            if value.width == 1 and times > 0:
                return [_Rows(value.widened(times))]
            return [self._picked(value, np.tile(np.arange(value.width), times))]
        _require(kind in ("Sum", "Mean"))
        self._require_columns(inputs[1])
        whole = self._full_rows(inputs[0])
        # In half precision, the sum could overflow where the mean does not.
        total = whole.cast("float64" if whole.dtype == "float64" else "float32").row_sum()
        total = (total if kind == "Sum" else total * (1 / whole.width)).cast(whole.dtype)
        return [_Rows(total, _Form.ROWS if result.shape.rank == 2 else _Form.RESHAPED)]

    def _elementwise(
        self, operation: tf.Operation, rule: Callable[..., Value], inputs: list[tf.Tensor]
    ) -> _Rows:
        result = operation.outputs[0]
        rows = {t.name: self._known_rows(t) for t in inputs if t.name in self._rows}
        forms = {each.form for each in rows.values()}
        _require(result.dtype in _DTYPES, f" on {result.dtype.name}")
        _require(operation.type != "Cast" or result.dtype != tf.bool, " to bool")
        # Unlike all the others, this op takes a vector as one value for each row.
        picks_rows = operation.type == "Select" and inputs[0].shape.rank not in (0, 2)
        _require(not picks_rows, " with a condition that is a vector")
        if _Form.RESHAPED in forms:
            shapes = {str(t.shape) for t in inputs if t.name in rows or t.shape.rank != 0}
            is_plain = all(t.name in rows or t.shape.rank == 0 for t in inputs)
            widths = {each.value.width for each in rows.values()}
            is_plain &= len(forms) == len(shapes) == len(widths) == 1
            _require(is_plain and operation.type != "BiasAdd", _shaped(result))
            form = _Form.RESHAPED
        else:
            _require(all((t.shape.rank or 0) <= 2 for t in inputs), _shaped(result))
            form = _Form.ROWS if _Form.ROWS in forms else _Form.BROADCAST
            if result.shape.rank == 2 and result.shape.as_list()[0] != 1:
                _require(self._has_batch(result), _shaped(result))
                form = _Form.ROWS
        width = max(each.value.width for each in rows.values())
        values = [rows[t.name].value if t.name in rows else self._shared(t, width) for t in inputs]
        return _Rows(rule(operation, *values), form)

    def _reshaped(self, tensor: tf.Tensor, result: tf.Tensor) -> _Rows:
        rows = self._known_rows(tensor)
        if result.op.type in ("EnsureShape", "Identity", "Snapshot"):
            return rows
        is_known = result.shape.rank is not None and result.shape.as_list().count(None) <= 1
        _require(is_known and rows.form is not _Form.BROADCAST, _shaped(result))
        return _Rows(
            rows.value, _Form.ROWS if _width(result) == rows.value.width else _Form.RESHAPED
        )

    def _slice(self, operation: tf.Operation) -> _Rows:
        (whole, *bounds), result = operation.inputs, operation.outputs[0]
        index = columns.index_of(operation, [self._static(tensor) for tensor in bounds])
        if all(part in (None, ..., slice(None)) for part in index):
            return self._reshaped(whole, result)
        value, row = self._one_row(whole)
        within_row = columns.within_row(index, row.ndim, self._trace.static_batch)
        _require(within_row is not None, ", which takes some of the rows")
        return self._picked(value, row[within_row])

    def _along_second_axis(self, operation: tf.Operation) -> list[_Rows]:
        values, rows = zip(*map(self._one_row, operation.inputs))
        rank = rows[0].ndim + (2 if operation.type == "Pack" else 1)
        _require(operation.get_attr("axis") % rank == 1, ", which does not work along each row")
        if operation.type == "Unpack":
            return [self._picked(values[0], part) for part in rows[0]]
        return [_Rows(concat(list(values)), _Form.ROWS if rank == 2 else _Form.RESHAPED)]

    def _one_row(self, tensor: tf.Tensor) -> tuple[Value, Any]:
        """A tensor whose first axis is the batch, and its columns' numbers, shaped as a row."""
        rows = self._known_rows(tensor) if tensor.name in self._rows else None
        if rows is None or rows.form is not _Form.RESHAPED:
            value = self._full_rows(tensor)
            return value, np.arange(value.width)
        shape, width = tensor.shape[1:], rows.value.width
        _require(tensor.shape.rank and shape.num_elements() == width, _shaped(tensor))
        return rows.value, np.arange(width).reshape(shape.as_list())

    def _picked(self, value: Value, numbers: Any) -> _Rows:
        runs = columns.runs(np.ravel(numbers))
        _require(0 < len(runs) <= _MOST_RUNS, ", which takes no columns or scattered ones")
        picked = concat([value.columns(*run) for run in runs])
        return _Rows(picked, _Form.ROWS if np.ndim(numbers) == 1 else _Form.RESHAPED)

    def _product(self, parts: list[Value], matrix: tf.Tensor, transposed: bool = False) -> Value:
        """`concat([x, h]) @ W` as `x @ W[:D] + h @ W[D:]`, so that the first can leave the loop."""
        _require(matrix.name not in self._rows, " with a right side that changes between steps")
        _require(matrix.shape.is_fully_defined(), " with a right side of unknown shape")
        while any(part.node.op == "concat" for part in parts):
            parts = [q for p in parts for q in (p.arguments if p.node.op == "concat" else [p])]
        heights = tuple(part.width for part in parts)
        width = matrix.shape.as_list()[0 if transposed else 1]
        _require(width > 0, " with a result of no width")

        def block(n: int) -> Value:
            key = (matrix.name, transposed, heights, n)
            return self._operand(
                key, MATRIX, width, matrix, lambda o: o.row_blocks(matrix, transposed, heights)[n]
            )

        return functools.reduce(operator.add, (part @ block(n) for n, part in enumerate(parts)))

    def _draws(self, tensor: tf.Tensor) -> _Rows:
        _require(tensor.shape.rank is not None and tensor.shape.rank <= 2, _shaped(tensor))
        rows, width = _as_matrix(tensor)
        _require(width and (rows == 1 or self._has_batch(tensor)), _shaped(tensor))
        value = self._operand(
            tensor.name, SEQUENCE, width, tensor, lambda o: o.draws(tensor, width)
        )
        is_rows = tensor.shape.rank == 2 and (rows != 1 or self._trace.static_batch == 1)
        return _Rows(value, _Form.ROWS if is_rows else _Form.BROADCAST)

    def _known_rows(self, tensor: tf.Tensor) -> _Rows:
        rows = self._rows[tensor.name]
        _require(rows is not None, f" on {tensor.dtype.name} of the shape {tensor.shape}")
        return rows  # type: ignore[return-value]

    def _full_rows(self, tensor: tf.Tensor) -> Value:
        """A tensor that has to be `[batch, width]`."""
        if tensor.name not in self._rows:
            _require(_width(tensor) and self._has_batch(tensor), _shaped(tensor))
            return self._each_row(tensor, _width(tensor))
        rows = self._known_rows(tensor)
        _require(rows.form is _Form.ROWS, _shaped(tensor))
        return rows.value

    def _vector_or_rows(self, tensor: tf.Tensor) -> Value:
        return self._shared(tensor, 1) if tensor.shape.rank == 1 else self._full_rows(tensor)

    def _shared(self, tensor: tf.Tensor, width_beside: int) -> Value:
        """A tensor from outside the loop, which an elementwise op broadcasts against rows."""
        _require(tensor.dtype in _DTYPES, f" on {tensor.dtype.name}")
        number = self._number(tensor)
        if number is not None:
            return self._builder.value_of(number, tensor.dtype.name)
        rows, width = _as_matrix(tensor)
        # A size that is unknown, as that of a bare placeholder, can only be 1 or the other's.
        _require(width or (width is None and width_beside > 1), " on a value of unknown width")
        if rows != 1 or width is None:
            return self._each_row(tensor, width or width_beside)
        return self._operand(
            tensor.name, VECTOR, width, tensor, lambda o: tf.reshape(o.weight(tensor), [width])
        )

    def _each_row(self, tensor: tf.Tensor, width: int) -> Value:
        _require(tensor.dtype in _DTYPES, f" on {tensor.dtype.name}")
        key = (tensor.name, width)
        return self._operand(key, SEQUENCE, width, tensor, lambda o: o.at_every_step(tensor, width))

    def _operand(
        self, key: Any, kind: str, width: int, tensor: tf.Tensor, make: Callable[[Outside], Any]
    ) -> Value:
        if key not in self._operands:
            number = len(self._makers)
            self._makers.append(make)
            self._operands[key] = self._builder.add(kind, [], width, tensor.dtype.name, number)
            is_argument = tensor.name in self._rows
            if not (tensor.dtype.is_floating and (is_argument or tensor.name in self._trainable)):
                self._fixed.add(number)
        return self._operands[key]

    def _number(self, tensor: tf.Tensor) -> float | None:
        """The value of a scalar that the cell's code wrote out."""
        is_literal = tensor.op.type == "Const" and tensor.name not in self._trace.captures
        if not (is_literal and tensor.shape.rank == 0):
            return None
        return float(tf.get_static_value(tensor))

    def _static(self, tensor: tf.Tensor) -> Any:
        value = None if tensor.name in self._rows else tf.get_static_value(tensor)
        _require(value is not None, " with axes or bounds that are not constants")
        return np.asarray(value).tolist()

    def _require_columns(self, axis: tf.Tensor) -> None:
        _require(self._static(axis) in (1, -1, [1], [-1]), ", which does not work along each row")


class _Unsupported(Exception):
    """The end of a sentence about the op that is being lowered."""


def _require(condition: Any, otherwise: str = "") -> None:
    if not condition:
        raise _Unsupported(otherwise)


def _shaped(tensor: tf.Tensor) -> str:
    return f" on the shape {tensor.shape}, which is not [batch, width]"


def _width(tensor: tf.Tensor) -> int:
    """The known width of a matrix, or else 0."""
    return (tensor.shape.rank == 2 and tensor.shape.as_list()[1]) or 0


def _as_matrix(tensor: tf.Tensor) -> tuple[Any, Any]:
    """The rows and the width that a tensor broadcasts as. None is for a size that is unknown."""
    sizes = [None, None] if tensor.shape.rank is None else [1, 1, *tensor.shape.as_list()]
    return sizes[-2], sizes[-1]
