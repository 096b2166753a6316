"""What one run did, in files that another version of Python and NumPy can read."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np


@dataclasses.dataclass
class Event:
    """One thing that happened, by `kind`:

    - "step": a run, a Keras batch or the like, as `name` says. `arrays` are its results.
    - "start": the variable `name` was initialised. It got the array "given" in place of "own".
    - "before", "after": its "value" before the first step that saw it, and after the last.
    - "module": the run imported the project's module `name` from `file`.
    - "unchecked", "stopped", "cut", "error": `name` is the sentence for the report.

    Attributes:
        is_model: The step computes with the model, or the variable is trainable.
        is_drawn: The variable's own initial value is random.
        dtype: The coarsest floating-point type among the arrays, as TensorFlow had them.
    """

    kind: str
    name: str
    file: str = ""
    line: int = 0
    is_model: bool = False
    is_drawn: bool = False
    dtype: str = "float32"
    labels: list[str] = dataclasses.field(default_factory=list)
    stored: str = ""

    def arrays(self) -> dict[str, Any]:
        if not self.labels:
            return {}
        with np.load(self.stored) as file:
            return {label: file[f"arr_{n}"] for n, label in enumerate(self.labels)}


class Trace:
    def __init__(self, folder: Path) -> None:
        self.folder, self._log, self._stored = folder, folder / "events.jsonl", 0

    def add(self, event: Event, arrays: dict[str, Any] | None = None) -> None:
        if arrays:
            self._stored += 1
            event.labels, event.stored = list(arrays), str(self.folder / f"{self._stored}.npz")
            types = {array.dtype.name for array in arrays.values()}
            event.dtype = min(types & {"bfloat16", "float16"}, default="float32")
            np.savez(event.stored, *map(_portable, arrays.values()))
        # Opened each time, so that nothing is lost however the process ends.
        with self._log.open("a", encoding="utf-8") as file:
            file.write(json.dumps(dataclasses.asdict(event)) + "\n")

    def events(self, kind: str) -> list[Event]:
        lines = self._log.read_text(encoding="utf-8").splitlines() if self._log.exists() else []
        return [Event(**fields) for fields in map(json.loads, lines) if fields["kind"] == kind]

    def by_name(self, kind: str) -> dict[str, Event]:
        return {event.name: event for event in self.events(kind)}


def _portable(array: Any) -> Any:
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype == object:  # TensorFlow's strings, which NumPy would pickle.
        return np.array([repr(item) for item in array.flat], str).reshape(array.shape)
    return array
