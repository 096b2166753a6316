"""Finds the cells of Keras's layers among a file's variables, for the Keras format to read."""

from __future__ import annotations

import dataclasses
import functools
import re
from typing import Iterator, NamedTuple

from ...combining import with_notes
from ...model import Activation, Weights
from ...options import Options
from ...unreadable import Found
from ..keras.cells import ARRAYS, Group, layout_of
from ..keras.from_shapes import RESET_NOTE
from ..keras.reader import read_saved
from ..keras.saved import Paths, Saved
from . import keras_equations
from .equations import Verdict
from .variables import Variables

_FROM_GRAPH = "Its activations, {}, are taken from the ops that follow its weights in the graph."
_OTHER = (
    "The graph does not compute Keras's {} with these variables. If the cell is the project's own, "
    "or has clips or an unusual activation, these weights compute something else."
)


class _Shown(NamedTuple):
    """What the graph says about a cell."""

    activations: tuple[Activation, ...] | None = None
    reset_after: bool | None = None
    is_other: bool = False


def read(variables: Variables, options: Options) -> list[Found]:
    config = variables.objects.config if variables.objects else None
    alike: dict[_Shown, list[Group]] = {}
    for group, recurrent_kernel in _groups(variables):
        shown = _Shown() if config else _shown(variables, group, recurrent_kernel)
        alike.setdefault(shown, []).append(group)
    found: list[Found] = []
    for shown, groups in alike.items():
        stated = options
        if shown.activations:
            stated = dataclasses.replace(options, activations=shown.activations, activation=None)
        for each in read_saved(Saved(groups, Paths.NAMES, config), stated):
            found.append(_as_shown(each, shown) if isinstance(each, Weights) else each)
    return found


def _as_shown(rnn: Weights, shown: _Shown) -> Weights:
    if shown.is_other:
        return with_notes(rnn, _OTHER.format(rnn._TITLE))
    if shown.reset_after is not None:
        notes = tuple(note for note in rnn.notes if note != RESET_NOTE)
        rnn = rnn._replace(reset_after=shown.reset_after, notes=notes)
    listed = " and ".join(map(str, dict.fromkeys(rnn.activations)))
    return with_notes(rnn, _FROM_GRAPH.format(listed)) if shown.activations else rnn


def _groups(variables: Variables) -> Iterator[tuple[Group, str]]:
    """Each cell, and the name of its recurrent kernel."""
    for name in variables.shapes:
        # A graph numbers the variables of a layer whose name was taken.
        match = re.fullmatch(r"(.*/|)recurrent_kernel(_\d+|)", name)
        if not match:
            continue
        prefix, number = match.groups()
        # Keras 3 keeps some under a private attribute.
        wanted = [f"{prefix}{start}{array}{number}" for array in ARRAYS for start in ("", "_")]
        own = [each for each in wanted if each in variables.shapes]
        path = tuple(filter(None, prefix.split("/")))
        path = variables.objects.keras_path(prefix) if variables.objects else path
        load = functools.partial(lambda own: list(map(variables.read, own)), own)
        yield Group(path, [variables.shapes[each] for each in own], load), name


def _shown(variables: Variables, group: Group, kernel: str) -> _Shown:
    kind, _ = layout_of(group.shapes) or (None, None)
    if kind is None:
        return _Shown()
    observed = keras_equations.observe(variables.graph, kind, variables.own_name(kernel))
    if len(observed.settings) == 1:
        return _Shown(**observed.settings[0])
    return _Shown(is_other=observed.verdict is Verdict.OTHER)
