"""Gives each variable the same initial value in every run, and records what becomes of it."""

from __future__ import annotations

import collections
import zlib
from typing import Any, Callable, Dict, List

import numpy as np

from ..trace import Event, Trace

# Takes variables, and returns the values of those that have one, by id.
Reader = Callable[[List[Any]], Dict[int, Any]]


class Variables:
    def __init__(self, trace: Trace, original: Trace | None) -> None:
        self._trace = trace
        self._given = original.by_name("start") if original else {}
        self._first_starts: dict[str, Event] = {}
        self._names: dict[int, str] = {}
        self._uses: collections.Counter[str] = collections.Counter()
        # Holds on to the variables, so that no other object gets their ids.
        self._known: dict[int, Any] = {}
        self._readers: dict[int, Reader] = {}
        self._started: dict[str, int] = {}
        self._before: dict[int, int] = {}
        self._has_trained = False

    def __contains__(self, variable: Any) -> bool:
        return id(variable) in self._known

    def add(self, variable: Any, reader: Reader) -> None:
        """Follow a variable. In a graph, `reader` is that of the session that last used it."""
        if id(variable) not in self._known:
            name = variable.name.rpartition(":")[0] or variable.name
            self._uses[name] += 1
            number = self._uses[name]
            self._names[id(variable)] = name if number == 1 else f"{name} (no. {number})"
            self._known[id(variable)] = variable
        self._readers[id(variable)] = reader

    def start(self, variable: Any, own: Any, is_drawn: bool) -> Any:
        """The value for a variable that has just been initialised to `own`."""
        name, own = self._names[id(variable)], np.asarray(own)
        is_first = name not in self._started
        position = self._started.setdefault(name, len(self._started))
        # A renamed variable is reported, but taking the value in its place still checks the rest.
        twin = self._given.get(name) or next(iter(list(self._given.values())[position:]), None)
        # Initialising it again, as for each fold of the data, gives the first value in every run.
        twin = twin or self._first_starts.get(name)
        arrays = twin.arrays() if twin else {}
        fits = twin and arrays["given"].shape == own.shape and twin.is_model == variable.trainable
        if own.dtype.kind in "OSU":
            given = own
        elif twin and fits and (twin.is_drawn or is_drawn):
            given = arrays["given"].astype(own.dtype)
        elif variable.trainable and own.ndim and _is_constant_float(own):
            # Zero biases would hide a bias that is lost or misplaced. A scalar is often a setting.
            seed = zlib.crc32((twin.name if twin and fits else name).encode())
            given = (own + np.random.RandomState(seed).uniform(0, 0.1, own.shape)).astype(own.dtype)
        else:
            given = own
        if is_first:
            event = Event("start", name, is_model=bool(variable.trainable), is_drawn=is_drawn)
            self._trace.add(event, {"own": own, "given": given})
            self._first_starts[name] = event
        return given

    def before_step(self) -> None:
        for key, value in self._read([key for key in self._readers if key not in self._before]):
            self._before[key] = _digest(value)
            self._record("before", key, value)

    def have_trained(self) -> bool:
        if not self._has_trained:
            weights = [k for k in self._before if k in self._readers and self._known[k].trainable]
            self._has_trained = any(_digest(v) != self._before[k] for k, v in self._read(weights))
        return self._has_trained

    def after_steps(self, reader: Reader | None = None) -> None:
        """Record the last values of all variables, or of those in a session that is closing."""
        keys = [key for key, each in self._readers.items() if reader in (None, each)]
        for key, value in self._read(keys):
            self._record("after", key, value)
        for key in keys:
            del self._readers[key]

    def _read(self, keys: list[int]) -> list[tuple[int, Any]]:
        values = {}
        for reader in {self._readers[key] for key in keys}:
            values.update(reader([self._known[k] for k in keys if self._readers[k] == reader]))
        return [(key, np.asarray(values[key])) for key in keys if key in values]

    def _record(self, kind: str, key: int, value: Any) -> None:
        event = Event(kind, self._names[key], is_model=bool(self._known[key].trainable))
        self._trace.add(event, {"value": value})


def _is_constant_float(array: Any) -> bool:
    return "float" in array.dtype.name and array.size > 0 and bool((array == array.flat[0]).all())


def _digest(array: Any) -> int:
    return zlib.crc32(array.tobytes())
