"""Reads the GRUs that no config describes: in files of weights only, and in custom layers."""

from __future__ import annotations

import collections
import dataclasses
import re

from ...model import Activation, GRUWeights
from ...options import Options
from .cells import Cell, Layout

_WIRING = (
    "No config describes this GRU, so its direction, its initial state and its links to other "
    "layers are unknown. A whole Sequential or functional model, from model.save(), records them."
)
_ACTIVATIONS = (
    "Its activations are not recorded: sigmoid and tanh are assumed unless you give --activations. "
    "Before TensorFlow 2, Keras's GRU had hardsigmoid(0.2, 0.5) gates by default."
)
_RESET = "Without biases the reset form is not recorded: reset_after=True is assumed."
_MERGE = "Bidirectional's merge_mode is not recorded: 'concat' is assumed."
_STACK = "Its cells are assumed to feed each other, as in tfnpu.GRU and StackedRNNCells."


def read(cells: list[Cell], options: Options) -> list[GRUWeights]:
    groups: dict[tuple[str, ...], list[Cell]] = collections.defaultdict(list)
    for cell in cells:
        groups[_owner(cell)].append(cell)
    grus = []
    for owner, group in groups.items():
        joined = _as_bidirectional(owner, group) or _as_stack(owner, group, options.bidirectional)
        grus += [joined] if joined else [_gru(cell.path, [[cell]]) for cell in group]
    if options.activations is not None:
        grus = [_with_activations(gru, options.activations) for gru in grus]
    # In old files several cells can have the same scope, so make the names unique.
    seen: collections.Counter[str] = collections.Counter()
    for index, gru in enumerate(grus):
        if seen[gru.name]:
            grus[index] = dataclasses.replace(gru, name=f"{gru.name}:{seen[gru.name]}")
        seen[gru.name] += 1
    return grus


def _with_activations(gru: GRUWeights, activations: tuple[Activation, Activation]) -> GRUWeights:
    if _ACTIVATIONS not in gru.notes:  # This kind of cell always uses sigmoid and tanh.
        return gru
    notes = tuple(note for note in gru.notes if note != _ACTIVATIONS)
    return dataclasses.replace(gru, activations=activations, notes=notes)


def _side(cell: Cell) -> tuple[int, str] | None:
    """For a cell in a Bidirectional: which part of its path names the half, and which half."""
    for index, part in reversed(list(enumerate(cell.path))):
        if index and part != cell.path[0] and part.startswith(("forward_", "backward_")):
            return index, part.partition("_")[0]
    return None


def _owner(cell: Cell) -> tuple[str, ...]:
    """The path of the Bidirectional or tfnpu.GRU that holds this cell, or else its own path."""
    if cell.layout is Layout.TFNPU and re.fullmatch(r"(forward|backward)(_\d+)+", cell.path[-1]):
        return (*cell.path[:-1], "cells")  # tfnpu.GRU in the old layout
    side = _side(cell)
    if side:
        return cell.path[: side[0]]
    if cell.path[-2:-1] == ("cells",):
        return cell.path[:-1]
    return cell.path


def _as_bidirectional(owner: tuple[str, ...], cells: list[Cell]) -> GRUWeights | None:
    sides = {side[1]: cell for cell in cells for side in [_side(cell)] if side}
    kinds = {(cell.layout, cell.weights.depth, cell.weights.units) for cell in cells}
    if len(cells) == len(sides) == 2 and len(kinds) == 1 and owner[-1:] != ("cells",):
        return _gru(owner, [[sides["forward"], sides["backward"]]], _MERGE)
    return None


def _as_stack(
    owner: tuple[str, ...], cells: list[Cell], bidirectional: bool | None
) -> GRUWeights | None:
    """Join the cells of a tfnpu.GRU, unless their shapes fit both one direction and two."""
    if owner[-1:] != ("cells",) or {cell.layout for cell in cells} != {Layout.TFNPU}:
        return None
    if cells[0].path[:-1] == owner:  # HDF5 lists cell_10 before cell_2.
        cells = sorted(cells, key=lambda cell: int("0" + re.sub(r"\D", "", cell.path[-1])))
    else:
        # The old layout stores frozen cells last, and may give two layers' cells the same scope.
        cells = sorted(cells, key=_position)
        if len(set(map(_position, cells))) < len(cells):
            return None
        bidirectional = any(cell.path[-1].startswith("backward") for cell in cells)
    counts = (1, 2) if bidirectional is None else (1 + bidirectional,)
    readings = [[cells[i : i + count] for i in range(0, len(cells), count)] for count in counts]
    fits = [layers for count, layers in zip(counts, readings) if _fits(layers, count)]
    return _gru(owner[:-1], fits[0], _STACK) if len(fits) == 1 else None


def _position(cell: Cell) -> tuple[int, bool]:
    """The layer of a tfnpu.GRU's cell, and whether it reads backwards, from its name."""
    side, number, *_ = cell.path[-1].split("_")
    return int(number), side == "backward"


def _fits(layers: list[list[Cell]], directions: int) -> bool:
    depth = layers[0][0].weights.depth
    for layer in layers:
        units = layer[0].weights.units
        if [(c.weights.depth, c.weights.units) for c in layer] != [(depth, units)] * directions:
            return False
        depth = directions * units
    return True


def _gru(path: tuple[str, ...], layers: list[list[Cell]], *notes: str) -> GRUWeights:
    layout = layers[0][0].layout
    if layout not in (Layout.CUDNN, Layout.TFNPU):
        notes += (_ACTIVATIONS,)
    if layout is Layout.NO_BIAS:
        notes += (_RESET,)
    if path[1:2] == path[:1]:
        path = path[1:]
    return GRUWeights(
        tuple(tuple(cell.weights for cell in layer) for layer in layers),
        reset_after=layout is not Layout.RESET_BEFORE,
        name="/".join(part for part in path if part not in ("layers", "cell")) or "gru",
        notes=(_WIRING, *notes),
    )
