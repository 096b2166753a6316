"""How far apart two forms' numbers are, and whether rounding explains it."""

from __future__ import annotations

import dataclasses
from typing import Any, Dict

import numpy as np

# Arrays by group ("outputs", "states", "gradients") and by name within it.
Arrays = Dict[str, Dict[Any, Any]]

EPSILONS = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23, "float64": 2.0**-52}

# A tensor that is tiny beside the rest of its group is mostly rounding error. So its tolerance is
# based on at least this share of the group's largest entry.
_SMALLEST_SCALE = 1e-3


@dataclasses.dataclass(frozen=True)
class Differences:
    """`finite` is false if both forms have NaN or infinity, which hides what they would give."""

    largest: dict[str, float]
    within_rounding: bool
    finite: bool


def measure(actual: Arrays, expected: Arrays, epsilon: float) -> Differences:
    """Compare with a tolerance of the square root of `epsilon`, times a tensor's largest entry."""
    largest: dict[str, float] = {}
    within_rounding = finite = True
    for group in expected.keys() & actual.keys():
        tolerance = np.sqrt(epsilon) * (2 if group == "gradients" else 1)
        floor = _SMALLEST_SCALE * max(map(_scale, expected[group].values()), default=0.0)
        for name in expected[group].keys() | actual[group].keys():
            # A gradient that is not connected in one form is zero.
            ours, theirs = actual[group].get(name), expected[group].get(name)
            ours = np.zeros_like(theirs) if ours is None else np.asarray(ours)
            theirs = np.zeros_like(ours) if theirs is None else np.asarray(theirs)
            gap, allowed = _gap(ours, theirs), 0.0
            if theirs.dtype.kind == "f":
                allowed = tolerance * max(_scale(theirs), floor)
                finite = finite and bool(np.isfinite(theirs).all())
            largest[group] = max(largest.get(group, 0.0), gap)
            within_rounding = within_rounding and gap <= allowed
    return Differences(largest, bool(within_rounding), finite)


def _gap(ours: Any, theirs: Any) -> float:
    if ours.shape != theirs.shape:
        return np.inf
    if theirs.dtype.kind not in "fiu":
        return 0.0 if np.array_equal(ours, theirs) else np.inf
    finite = np.isfinite(theirs)
    if not np.array_equal(np.isfinite(ours), finite):
        return np.inf
    return float(np.abs(ours[finite].astype(np.float64) - theirs[finite]).max(initial=0))


def _scale(array: Any) -> float:
    array = np.asarray(array)
    return float(np.abs(array[np.isfinite(array)]).max(initial=0)) if array.dtype.kind == "f" else 0
