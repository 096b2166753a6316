"""Finds the cells of Keras's layers among a file's variables, for the Keras format to read."""

from __future__ import annotations

import dataclasses
import functools
import re
from typing import Iterator

from ...model import SIGMOID, Activation, Weights
from ...options import Options
from ...unreadable import Found
from ..keras.cells import ARRAYS, Group, layout_of
from ..keras.reader import read_saved
from ..keras.saved import Paths, Saved
from .equations import keras_activations
from .variables import Variables

_FROM_GRAPH = "Its activations, {}, are taken from the ops that follow its weights in the graph."


def read(variables: Variables, options: Options) -> list[Found]:
    config = variables.objects.config if variables.objects else None
    by_activations: dict[tuple[Activation, ...] | None, list[Group]] = {}
    for group, recurrent_kernel in _groups(variables):
        shown = None if config else _activations(variables, group, recurrent_kernel)
        by_activations.setdefault(shown, []).append(group)
    found: list[Found] = []
    for shown, groups in by_activations.items():
        stated = (
            dataclasses.replace(options, activations=shown, activation=None) if shown else options
        )
        for each in read_saved(Saved(groups, Paths.NAMES, config), stated):
            if shown and isinstance(each, Weights):
                note = _FROM_GRAPH.format(" and ".join(map(str, dict.fromkeys(each.activations))))
                each = each._replace(notes=(*each.notes, note))
            found.append(each)
    return found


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


def _activations(variables: Variables, group: Group, kernel: str) -> tuple[Activation, ...] | None:
    """The gates' and the cell's own, if the graph leaves no doubt about them."""
    kind, _ = layout_of(group.shapes) or (None, None)
    found = keras_activations(variables.graph, variables.own_name(kernel))
    if kind == "rnn":
        return (SIGMOID, *found) if len(found) == 1 else None
    gates = {each for each in found if each.name in ("sigmoid", "hardsigmoid")}
    return (*gates, *(found - gates)) if (len(gates), len(found)) == (1, 2) else None
