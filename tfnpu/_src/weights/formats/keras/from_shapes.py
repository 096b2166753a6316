"""Reads the RNNs that no config describes: in files of weights only, and in custom layers."""

from __future__ import annotations

import collections
import re

from ...model import KINDS, Weights
from ...options import TANH_ASSUMED, Options
from .activations import activations_by_name
from .cells import Cell, Layout
from .saved import Saved

_WIRING = (
    "No config describes this {}, so its direction, its initial state and its links to other "
    "layers are unknown, and it is taken for Keras's own cell. A whole Sequential or functional "
    "model, from model.save(), records them."
)
ACTIVATIONS_NOTE = (
    "Its activations are not recorded: sigmoid and tanh are assumed unless you give --activations. "
    "Before TensorFlow 2, Keras's GRU and LSTM had hardsigmoid(0.2, 0.5) gates by default."
)
_OLD_ACTIVATIONS = (
    "Its activations are not recorded: hardsigmoid(0.2, 0.5) and tanh, the defaults of the old "
    "Keras that saved it, are assumed unless you give --activations."
)
RESET_NOTE = "Without biases the reset form is not recorded: reset_after=True is assumed."
_MERGE = "Bidirectional's merge_mode is not recorded: 'concat' is assumed."
_STACK = "Its cells are assumed to feed each other, as in tfnpu.GRU and StackedRNNCells."


def read(saved: Saved, cells: list[Cell], options: Options) -> list[Weights]:
    groups: dict[tuple[str, ...], list[Cell]] = collections.defaultdict(list)
    for cell in cells:
        groups[_owner(cell)].append(cell)
    rnns = []
    for owner, group in groups.items():
        joined = _as_bidirectional(owner, group) or _as_stack(owner, group, options.bidirectional)
        parts = [(joined, group[0])] if joined else [(_rnn(c.path, [[c]]), c) for c in group]
        rnns += [_with_activations(rnn, cell, saved, options) for rnn, cell in parts]
    # In old files several cells can have the same scope, so make the names unique.
    seen: collections.Counter[str] = collections.Counter()
    for index, rnn in enumerate(rnns):
        if seen[rnn.name]:
            rnns[index] = rnn._replace(name=f"{rnn.name}:{seen[rnn.name]}")
        seen[rnn.name] += 1
    return rnns


def _with_activations(rnn: Weights, cell: Cell, saved: Saved, options: Options) -> Weights:
    if cell.layout in (Layout.CUDNN, Layout.TFNPU):  # These always use sigmoid and tanh.
        return rnn
    note = TANH_ASSUMED if rnn.kind == "rnn" else ACTIVATIONS_NOTE
    if options.activations is not None:
        return rnn._replace(activations=options.activations_of(rnn.kind))
    # The default changed in Keras 2.3. Versions that end in "-tf" were used on both sides of that.
    # A GRU from such a file has always been read with sigmoid gates, and programs may rely on it.
    before_2_3 = re.fullmatch(r"(1\.\d+|2\.[0-2])\.\d+", saved.version or "")
    if rnn.kind != "rnn" and (cell.keras_1 or (before_2_3 and rnn.kind == "lstm")):
        gates = activations_by_name(keras_3=False)["hard_sigmoid"]
        note, rnn = _OLD_ACTIVATIONS, rnn._replace(activations=(gates, *rnn.activations[1:]))
    return rnn._replace(notes=(*rnn.notes, note))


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


def _as_bidirectional(owner: tuple[str, ...], cells: list[Cell]) -> Weights | None:
    sides = {side[1]: cell for cell in cells for side in [_side(cell)] if side}
    kinds = {(cell.layout, cell.weights.depth, cell.weights.state_kernel.shape) for cell in cells}
    if len(cells) == len(sides) == 2 and len(kinds) == 1 and owner[-1:] != ("cells",):
        return _rnn(owner, [[sides["forward"], sides["backward"]]], _MERGE)
    return None


def _as_stack(
    owner: tuple[str, ...], cells: list[Cell], bidirectional: bool | None
) -> Weights | None:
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
    return _rnn(owner[:-1], fits[0], _STACK) if len(fits) == 1 else None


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


def _rnn(path: tuple[str, ...], layers: list[list[Cell]], *notes: str) -> Weights:
    first = layers[0][0]
    kind, settings = KINDS[first.kind], {}
    if first.kind == "gru":
        settings["reset_after"] = first.layout is not Layout.ONE_BIAS
        notes += (RESET_NOTE,) * (first.layout is Layout.NO_BIAS)
    if path[1:2] == path[:1]:
        path = path[1:]
    return kind(
        tuple(tuple(cell.weights for cell in layer) for layer in layers),
        **settings,
        name="/".join(part for part in path if part not in ("layers", "cell")) or first.kind,
        notes=(_WIRING.format(kind._TITLE), *notes),
    )
