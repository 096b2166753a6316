"""Finds the cells in the flat list of weights that a plain `.h5` file has for each layer."""

from __future__ import annotations

import re
from typing import Iterator, NamedTuple, Sequence

from .cells import ARRAYS

# Keras 1 may store each gate apart, and lists an LSTM's as i, c, f, o. These are Keras 2's orders,
# by the name of a cell's first array.
_KERAS_1_GATES = {"W_i": ("_i", "_f", "_c", "_o"), "W_z": ("_z", "_r", "_h"), "W": ("",)}


class Named(NamedTuple):
    """The weights of one cell."""

    scope: str
    arrays: list[list[str]]  # For each array of Keras 2, the names of its blocks of columns
    keras_1: bool = False


def cells_among(names: Sequence[str]) -> Iterator[Named]:
    # A graph adds a number to a name that is taken.
    roles = [re.sub(r"(_\d+)?(:\d+)?$", "", name) for name in names]
    for start, role in enumerate(roles):
        ours = re.fullmatch(r"(.*?)/?gates[/_]kernel", role)
        oldest = re.fullmatch(r"(.*_)?(W_i|W_z|W)", role)
        scope = role[: -len("kernel")]
        if ours:
            yield Named(ours.group(1), [[name] for name in names[start : start + 6]])
        elif roles[start : start + 2] == [scope + "kernel", scope + "recurrent_kernel"]:
            end = start + 2
            for optional in ARRAYS[2:]:
                end += roles[end : end + 1] == [scope + optional]
            yield Named(scope, [[name] for name in names[start:end]])
        elif oldest:
            scope, gates = oldest.group(1) or "", _KERAS_1_GATES[oldest.group(2)]
            stored = dict(zip(roles[start : start + 3 * len(gates)], names[start:]))
            wanted = [[scope + array + gate for gate in gates] for array in "WUb"]
            if set(stored) == {role for blocks in wanted for role in blocks}:
                arrays = [[stored[role] for role in blocks] for blocks in wanted]
                yield Named(scope.rstrip("_"), arrays, keras_1=True)
