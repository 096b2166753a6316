"""Counts a script's steps, writes their results, and stops the script when there are enough."""

from __future__ import annotations

import collections
import contextlib
import os
import sys
import threading
import traceback
from typing import Any, Callable, Iterator

import numpy as np

from ... import stopping
from ...verdicts import first_line
from ..trace import Event, Trace
from . import patches
from .variables import Variables

_STOPPED = "the run was stopped there. To compare what comes later, raise --steps"
_THREAD = "it runs in another thread, whose steps come in no fixed order"
_REPEATED = "it ran too often to record every time. To compare more, raise --steps"
_OUTSIDE = "this module was loaded from the working tree, and not from the run's copy"


class Recorder:
    """The original's run decides where to stop. Later runs make as many steps as it did."""

    def __init__(
        self, trace: Trace, original: Trace | None, variables: Variables, steps: int, root: str
    ) -> None:
        self.steps = steps
        self._trace, self._variables, self._root = trace, variables, root
        self._limit = len(original.events("step")) if original else None
        self._runs: collections.Counter[Any] = collections.Counter()
        self._recorded, self._process = 0, os.getpid()
        self._is_in_step = False
        self._said: set[str] = set()

    def wants_step(self) -> bool:
        """False for a call that is part of a larger step, or that cannot be compared."""
        if threading.current_thread() is not threading.main_thread():
            stack = patches.callers()
            if any(map(patches.is_in_project, stack)):
                self.unchecked(_THREAD)
            return False
        return not self._is_in_step and os.getpid() == self._process

    @contextlib.contextmanager
    def inside_step(self) -> Iterator[None]:
        before, self._is_in_step = self._is_in_step, True
        try:
            yield
        finally:
            self._is_in_step = before

    def step(
        self,
        name: str,
        compute: Callable[[], Any],
        results: Callable[[Any], dict[str, Any]],
        is_model: bool = True,
    ) -> Any:
        """Return what `compute` gives, and record its `results`."""
        event = self.begin(name, is_model)
        with self.inside_step():
            returned = compute()
            if event:
                self.end(event, results(returned))
        return returned

    def begin(self, name: str, is_model: bool = True, may_stop: bool = True) -> Event | None:
        """The event for `end`, or None if the step goes unrecorded. The process may end here."""
        file, line = patches.users_line()
        event = Event("step", name, file, line, is_model)
        runs = self._runs[name, file, line, is_model]
        is_too_many = runs >= stopping.EXTRA_RUNS_FACTOR * self.steps
        if is_too_many and not is_model:
            self.unchecked(_REPEATED)
            return None
        if self._limit is not None:
            is_enough = self._recorded >= self._limit
        else:
            is_due = is_model and may_stop and runs >= self.steps
            is_enough = is_due and (is_too_many or self._variables.have_trained())
        if is_enough:
            self._stop(event)
        self._runs[name, file, line, is_model] += 1
        if is_model:
            self._variables.before_step()
        return event

    def end(self, event: Event, results: dict[str, Any]) -> None:
        self._recorded += 1
        self._trace.add(event, results)

    def unchecked(self, reason: str) -> None:
        if reason not in self._said:
            self._said.add(reason)
            self.note("unchecked", reason)

    def note(self, kind: str, text: str) -> None:
        self._trace.add(Event(kind, text, *patches.users_line()))

    def finish(self) -> None:
        if os.getpid() != self._process:
            return
        self._variables.after_steps()
        self._note_modules()
        error = getattr(sys, "last_value", None)
        if error is not None:
            self._note_error(error)

    def _note_modules(self) -> None:
        root, scratch = os.path.join(self._root, ""), str(self._trace.folder.parent)
        for name, module in list(sys.modules.items()):
            # Lazy modules, which are subclasses, would load if they were asked.
            file = (vars(module).get("__file__") if type(module) is type(sys) else "") or ""
            if not file or not patches.is_project_code(name, file):
                continue
            self._trace.add(Event("module", name, file))
            # An editable install may find the user's own files, whatever `sys.path` says.
            if file.startswith(root) and not file.startswith(scratch):
                self._trace.add(Event("unchecked", _OUTSIDE, file, 1))

    def _note_error(self, error: BaseException) -> None:
        lines = [
            (frame.f_code.co_filename, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if patches.is_in_project(frame)
            and "autograph_generated" not in frame.f_code.co_filename
        ]
        if isinstance(error, SyntaxError) and error.filename:
            lines.append((error.filename, error.lineno or 1))
        if lines:
            self._trace.add(Event("error", first_line(error), *lines[-1]))

    def _stop(self, event: Event) -> None:
        self._trace.add(Event("stopped", _STOPPED, event.file, event.line))
        self.finish()
        stopping.stop()


def arrays_in(value: Any, label: str = "result") -> dict[str, Any]:
    """The arrays of a nest, each under a label such as "result[0]['loss']"."""
    if hasattr(value, "indices") and hasattr(value, "dense_shape"):
        return _sparse(value, label)
    if hasattr(value, "nested_row_splits"):
        return arrays_in([value.flat_values, value.nested_row_splits], label)
    if isinstance(value, (dict, list, tuple)):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        found = {}
        for number, (key, item) in enumerate(items):
            key = key if isinstance(key, (str, int)) else number
            found.update(arrays_in(item, f"{label}[{key!r}]"))
        return found
    is_tensor = hasattr(value, "numpy") and patches.tensorflow().executing_eagerly()
    if is_tensor and getattr(value.dtype, "name", "") not in ("variant", "resource"):
        value = value.numpy()
    is_array = isinstance(value, (np.ndarray, np.generic, int, float, bytes))
    return {label: np.asarray(value)} if is_array else {}


def _sparse(value: Any, label: str) -> dict[str, Any]:
    """A gradient may list its rows in any order and more than once, or be dense in one run."""
    indices, values = np.asarray(value.indices), np.asarray(value.values)
    if "IndexedSlices" not in type(value).__name__ or value.dense_shape is None:
        return {f"{label}.indices": indices, f"{label}.values": values}
    dense = np.zeros(np.asarray(value.dense_shape), values.dtype)
    np.add.at(dense, indices, values)
    return {label: dense}
