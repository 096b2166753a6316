"""Spares eager code from tracing a cell at every call, which takes longer than a small RNN does.

A cell's attributes, a global setting or a scope may change what it computes between two calls. So
the key to a compiled step is not the cell, but the ops that its first step has just run. That only
speaks for the later steps of the frameworks' own cells, so the user's are traced every time.
"""

from __future__ import annotations

import contextlib
import weakref
from typing import Any, Iterator

import numpy as np
import tensorflow as tf

from .. import compat
from ..cells.python_state import Snapshot
from .lowering import CompiledStep

_MOST_STEPS_FOR_A_CELL = 16
_MOST_NUMBERS_IN_A_KEY = 64
_steps: weakref.WeakKeyDictionary[Any, dict[Any, CompiledStep]] = weakref.WeakKeyDictionary()


class Recording:
    """The ops of a cell's eager first step, and the step that was compiled after the same ones."""

    def __init__(self, cell: Any) -> None:
        self._cell = cell
        self._key: tuple[Any, ...] | None = None
        # By id: the tensors that have been seen, which keeps those ids taken, and their numbers.
        self._tensors: dict[int, tuple[Any, int]] = {}
        self._handles: set[int] = set()

    @contextlib.contextmanager
    def of_step(self, arguments: Any) -> Iterator[None]:
        is_layer = isinstance(self._cell, compat.keras.layers.Layer)
        if not (is_layer and tf.executing_eagerly() and compat.REPORTS_EAGER_OPS):
            yield
            return
        operations: list[Any] = [("arguments", (), [], tf.nest.flatten(arguments))]
        with compat.eager_ops_reported(lambda *operation: operations.append(operation)):
            yield
        with contextlib.suppress(_Unrepeatable):
            self._key = tuple(self._describe(*operation) for operation in operations)

    def earlier_step(self) -> CompiledStep | None:
        return None if self._key is None else _steps.get(self._cell, {}).get(self._key)

    def keep(self, step: CompiledStep) -> None:
        # The step holds on to what it captures, so no other handle can take one of these ids.
        captured = set(map(id, step.trace.captures.values()))
        if self._key is None or captured != self._handles:
            return
        if not Snapshot([self._cell]).reaches_users_code():
            steps = _steps.setdefault(self._cell, {})
            if len(steps) == _MOST_STEPS_FOR_A_CELL:
                steps.clear()
            steps[self._key] = step

    def _describe(self, kind: str, attributes: Any, inputs: Any, outputs: Any) -> Any:
        sources = tuple(map(self._source, inputs))
        for output in outputs:
            if not isinstance(output, tf.Tensor):
                raise _Unrepeatable
            self._tensors.setdefault(id(output), (output, len(self._tensors)))
        results = tuple((output.dtype, *output.shape.as_list()) for output in outputs)
        return kind, repr(attributes), sources, results

    def _source(self, value: Any) -> Any:
        if id(value) in self._tensors:
            return self._tensors[id(value)][1]
        if isinstance(value, tf.Variable):
            value = value.handle
        if tf.is_tensor(value) and value.dtype == tf.resource:
            self._handles.add(id(value))
            return "variable", id(value)
        # NumPy cannot convert a scalar tensor of bfloat16 by itself.
        numbers = np.asarray(value.numpy() if isinstance(value, tf.Tensor) else value)
        if numbers.size > _MOST_NUMBERS_IN_A_KEY or numbers.dtype == object:
            raise _Unrepeatable
        return numbers.dtype, numbers.shape, numbers.tobytes()


class _Unrepeatable(Exception):
    """The step has read or made something that a key cannot stand for."""
