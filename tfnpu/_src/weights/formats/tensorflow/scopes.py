"""What the variable scopes of TensorFlow 1 say about how cells were joined."""

from __future__ import annotations

import dataclasses
import re
from typing import Collection, Iterator

from ...combining import with_notes
from ...model import Direction, GRUWeights, WeightsError

_STACK = re.compile(r"((?:.*/)?multi_rnn_cell(?:_\d+)?)/cell_(\d+)(?:/.*)?")
_TWO_WAY_STACK = re.compile(r"((?:.*/)?stack_bidirectional_rnn)/cell_(\d+)/bidirectional_rnn")
_SIDE = re.compile(r"(?:(.*)/)?(fw|bw)(?:/.*)?")
_CUDNN = re.compile(r"(.*?)(?:rnn/multi_rnn_cell|stack_bidirectional_rnn)")

_WRAPPERS = (
    "A checkpoint does not record wrappers: a cell looks the same with ResidualWrapper as "
    "without. None is assumed."
)
_STACKED_BY_NAME = (
    "A checkpoint does not record how layers are connected. From their scopes, each is assumed to "
    "read only the outputs of the one below. If the model gave them initial states, pass those in "
    "yourself."
)
_NO_BACKWARD_CELL = (
    "It has no `bw` twin. If the model gave one cell object to both directions, these weights "
    "also ran backwards."
)
_REPEATED_CELL = (
    "A MultiRNNCell that repeats one cell object records it once. Each recorded cell is taken "
    "to be one layer."
)


def join_cells(cells: list[GRUWeights], others: Collection[str]) -> list[GRUWeights]:
    """Join cells into GRUs by their scopes. `others` names the variables outside any cell."""
    names = [*others, *(cell.name for cell in cells)]
    grus = [_orient(cell, names) for cell in cells]
    grus = _pair(_stack(grus, _STACK, others))
    grus = _stack(grus, _TWO_WAY_STACK, others)
    return sorted((_note_assumptions(gru, others) for gru in grus), key=_forward_first)


def scopes_of(gru: GRUWeights) -> Iterator[tuple[str, Direction]]:
    """The scope that TensorFlow's own RNN functions put around each layer and direction."""
    stacked = len(gru.layers) > 1
    for number, layer in enumerate(gru.layers):
        if gru.bidirectional:
            outer = f"stack_bidirectional_rnn/cell_{number}/" if stacked else ""
            for side, direction in zip(("fw", "bw"), layer):
                yield f"{outer}bidirectional_rnn/{side}", direction
        else:
            outer = "bidirectional_rnn/bw" if gru.backwards else "rnn"
            yield (f"{outer}/multi_rnn_cell/cell_{number}" if stacked else outer), layer[0]


def _orient(cell: GRUWeights, names: Collection[str]) -> GRUWeights:
    side = _SIDE.fullmatch(cell.name)
    if not side:
        return cell
    cell = dataclasses.replace(cell, backwards=side[2] == "bw")
    if not _any_under(f"{cell.name[: side.start(2)]}bw", [f"{name}/" for name in names]):
        cell = with_notes(cell, _NO_BACKWARD_CELL)
    if (side[1] or "").endswith("bidirectional_rnn"):
        return cell
    return with_notes(
        cell, "The scopes `fw` and `bw` are taken to mean forward and backward in time."
    )


def _stack(
    grus: list[GRUWeights], pattern: re.Pattern[str], others: Collection[str]
) -> list[GRUWeights]:
    result = []
    stacks: dict[str, list[tuple[int, GRUWeights]]] = {}
    for gru in grus:
        match = pattern.fullmatch(gru.name)
        if match:
            stacks.setdefault(match[1], []).append((int(match[2]), gru))
        else:
            result.append(gru)
    for scope, members in stacks.items():
        numbers, layers = zip(*sorted(members, key=lambda member: member[0]))
        inside = [*others, *(gru.name for gru in grus if gru not in layers)]
        whole = None
        if numbers == tuple(range(len(layers))) and not _any_under(scope, inside):
            whole = _joined(scope, layers, tuple(gru.layers[0] for gru in layers))
        if whole:
            result.append(dataclasses.replace(whole, backwards=layers[0].backwards))
        else:
            note = f"It is one layer of {scope!r}, whose layers do not make one GRU."
            result += [with_notes(gru, note) for gru in layers]
    return result


def _pair(grus: list[GRUWeights]) -> list[GRUWeights]:
    result = []
    pairs: dict[str, list[GRUWeights]] = {}
    for gru in grus:
        side = _SIDE.fullmatch(gru.name)
        # In a bidirectional stack each layer reads both directions below. A forward and a
        # backward MultiRNNCell do not read each other, so they stay two GRUs.
        if side and "multi_rnn_cell" not in gru.name[side.end(2) :]:
            pairs.setdefault(side[1] or "", []).append(gru)
        else:
            result.append(gru)
    for scope, sides in pairs.items():
        sides.sort(key=lambda gru: gru.backwards)
        whole = None
        if [gru.backwards for gru in sides] == [False, True]:
            whole = _joined(scope or "gru", sides, (tuple(gru.layers[0][0] for gru in sides),))
        result += [whole] if whole else sides
    return result


def _joined(
    name: str, parts: Collection[GRUWeights], layers: tuple[tuple[Direction, ...], ...]
) -> GRUWeights | None:
    """One GRU, or None if the parts differ in variant or their sizes do not fit."""
    forms = {(part.reset_after, part.activations) for part in parts}
    if len(forms) > 1:
        return None
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    try:
        return GRUWeights(layers, *forms.pop(), name=name, format="tensorflow", notes=notes)
    except WeightsError:
        return None


def _note_assumptions(gru: GRUWeights, others: Collection[str]) -> GRUWeights:
    cudnn = _CUDNN.fullmatch(gru.name)
    if cudnn and f"{cudnn[1]}opaque_kernel" in others:
        return gru  # CudnnGRU takes no wrappers, and connects its own layers.
    if len(gru.layers) > 1:
        gru = with_notes(gru, _STACKED_BY_NAME)
    is_stack = _STACK.fullmatch(f"{gru.name}/cell_0") is not None
    top = gru.layers[-1][0]  # A repeat of a lower cell would leave a gap in the cells' numbers.
    if is_stack and top.depth == top.units:
        gru = with_notes(gru, _REPEATED_CELL)
    could_be_residual = any(layer[0].depth == layer[0].units for layer in gru.layers)
    return with_notes(gru, _WRAPPERS) if is_stack or could_be_residual else gru


def _any_under(scope: str, names: Collection[str]) -> bool:
    return any(name.startswith(f"{scope}/") for name in names)


def _forward_first(gru: GRUWeights) -> tuple[bool, str]:
    # Pad numbers with zeros, so that cell_10 sorts after cell_9.
    return gru.backwards, re.sub(r"\d+", lambda digits: digits[0].zfill(9), gru.name)
