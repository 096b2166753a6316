"""Compares two runs' variables: their names and shapes, initial values, and training."""

from __future__ import annotations

import dataclasses
from typing import Any, Iterator

import numpy as np

from .. import differences
from .trace import Event, Trace

# Two runs' changes to a variable may be this far apart, as a share of the change. Norms are
# compared and not single entries, since Adam turns rounding in a tiny gradient into a full step.
_SHARE_OF_CHANGE = 0.01
# A variable that hardly moves is mostly rounding error, so it is judged by this share of the most.
_SMALLEST_CHANGE = 0.1
# With this many entries, two draws from one initializer are well within the ratio of each other.
_ENOUGH_TO_ESTIMATE, _RATIO_OF_SPREADS = 200, 1.5


@dataclasses.dataclass
class Training:
    """`differing` maps a variable's name to what the report says of it."""

    differing: dict[str, str] = dataclasses.field(default_factory=dict)
    not_finite: list[str] = dataclasses.field(default_factory=list)
    largest: float = 0.0
    moved: int = 0


def different_names(original: Trace, script: Trace) -> Iterator[tuple[str, str]]:
    old, new = shapes(original), shapes(script)
    for name, shape in old.items():
        if name not in new:
            yield "missing", f"{name} {shape}"
        elif new[name] != shape:
            yield "shape", f"{name} is {new[name]}, but {shape} in the original"
    yield from (("new", f"{name} {shape}") for name, shape in new.items() if name not in old)


def shapes(trace: Trace) -> dict[str, list[int]]:
    events = {**trace.by_name("start"), **trace.by_name("before")}
    return {name: list(next(iter(each.arrays().values())).shape) for name, each in events.items()}


def different_starts(original: Trace, script: Trace) -> Iterator[tuple[str, str]]:
    """Both runs get the same values, so their own initializers have to be compared apart."""
    old = original.by_name("start")
    for name, event in script.by_name("start").items():
        if name not in old:
            continue
        ours, theirs = event.arrays()["own"], old[name].arrays()["own"]
        if ours.shape == theirs.shape and not _start_alike(event, ours, old[name], theirs):
            said = f"{_describe(event, ours)}, but as {_describe(old[name], theirs)}"
            yield "start", f"{name} starts as {said} in the original"


def training(original: Trace, script: Trace) -> Training:
    found = Training()
    # A variable that the last step made has only a start.
    before = {**original.by_name("start"), **original.by_name("before")}
    after, ends = original.by_name("after"), script.by_name("after")
    changes = {
        name: _size(_numbers(after[name]), _numbers(before[name]))
        for name in after
        if name in before and name in ends
    }
    weights = [change for name, change in changes.items() if after[name].is_model]
    found.moved = sum(change != 0 for change in weights)
    most = {
        kind: max(
            (c for n, c in changes.items() if after[n].is_model == kind and c < np.inf), default=0
        )
        for kind in (False, True)
    }
    for name, change in changes.items():
        ours, theirs = _numbers(ends[name]), _numbers(after[name])
        if ours.shape != theirs.shape:
            continue
        gap, allowed = _size(ours, theirs), 0.0
        if theirs.dtype.kind == "f":
            epsilon = differences.EPSILONS[after[name].dtype]
            scale = max(change, _SMALLEST_CHANGE * most[after[name].is_model])
            allowed = max(_SHARE_OF_CHANGE, epsilon**0.5) * scale + 4 * epsilon * _size(theirs, 0)
            if not np.isfinite(theirs).all():
                if np.array_equal(np.isfinite(ours), np.isfinite(theirs)):
                    found.not_finite.append(name)
                    continue
                allowed = 0.0
        found.largest = max(found.largest, gap)
        if gap > allowed or gap == np.inf:
            found.differing[name] = f"{name} ends {gap:.2g} away, after a change of {change:.2g}"
    return found


def _numbers(event: Event) -> Any:
    return event.arrays()["given" if event.kind == "start" else "value"]


def _size(first: Any, second: Any) -> float:
    """The root mean square of the difference."""
    if first.dtype.kind not in "fiuc" or np.shape(second) not in ((), first.shape):
        return 0.0 if np.array_equal(first, second) else np.inf
    with np.errstate(all="ignore"):
        gaps = np.abs(first.astype(np.result_type(first.dtype, np.float64)) - second)
        size = np.sqrt(np.sum(gaps**2) / max(first.size, 1))
    return float(size) if np.isfinite(size) else np.inf


def _start_alike(event: Event, ours: Any, old: Event, theirs: Any) -> bool:
    if not event.is_drawn and not old.is_drawn:
        epsilon = differences.EPSILONS[old.dtype]
        return differences.measure({"": {0: ours}}, {"": {0: theirs}}, epsilon).within_rounding
    if ours.size < 2 or ours.dtype.kind != "f":
        return True
    if ours.size < _ENOUGH_TO_ESTIMATE:
        return bool((np.ptp(ours) == 0) == (np.ptp(theirs) == 0))
    small, large = sorted((_size(ours, 0), _size(theirs, 0)))
    return large <= _RATIO_OF_SPREADS * small


def _describe(event: Event, values: Any) -> str:
    if values.size and (values == values.flat[0]).all():
        return f"all {values.flat[0]}"
    return f"{'random ' * event.is_drawn}values of size {_size(values, 0):.2g}"
