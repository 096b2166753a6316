"""What the variable scopes of TensorFlow 1 say about how cells were joined."""

from __future__ import annotations

import re
from typing import Any, Collection, Iterator, Sequence

from ...combining import stack, with_notes
from ...model import Weights, WeightsError

# The capitals are from before TensorFlow 1.0.
_STACK = re.compile(
    r"((?:.*/)?(?:multi_rnn_cell|MultiRNNCell)(?:_\d+)?)/(?:cell_|Cell)(\d+)(?:/.*)?"
)
_TWO_WAY_STACK = re.compile(r"((?:.*/)?stack_bidirectional_rnn)/cell_(\d+)/bidirectional_rnn")
_SIDE = re.compile(r"(?:(.*)(?:/|(?<=BiRNN)_))?(fw|bw|FW|BW)(?:/.*)?")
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


def join_cells(cells: list[Weights], others: Collection[str]) -> list[Weights]:
    """Join cells by their scopes. `others` names the variables outside any cell."""
    names = [*others, *(cell.name for cell in cells)]
    rnns = [_orient(cell, names) for cell in cells]
    rnns = _pair(_stack(rnns, _STACK, others))
    rnns = _stack(rnns, _TWO_WAY_STACK, others)
    return sorted((_note_assumptions(rnn, others) for rnn in rnns), key=_forward_first)


def scopes_of(rnn: Weights) -> Iterator[tuple[str, Any]]:
    """The scope that TensorFlow's own RNN functions put around each layer and direction."""
    stacked = len(rnn.layers) > 1
    for number, layer in enumerate(rnn.layers):
        if rnn.bidirectional:
            outer = f"stack_bidirectional_rnn/cell_{number}/" if stacked else ""
            for side, direction in zip(("fw", "bw"), layer):
                yield f"{outer}bidirectional_rnn/{side}", direction
        else:
            outer = "bidirectional_rnn/bw" if rnn.backwards else "rnn"
            yield (f"{outer}/multi_rnn_cell/cell_{number}" if stacked else outer), layer[0]


def is_backward(name: str) -> bool:
    side = _SIDE.fullmatch(name)
    return side is not None and side[2].lower() == "bw"


def _orient(cell: Weights, names: Collection[str]) -> Weights:
    side = _SIDE.fullmatch(cell.name)
    if not side:
        return cell
    cell = cell._replace(backwards=is_backward(cell.name))
    twin = cell.name[: side.start(2)] + ("BW" if side[2].isupper() else "bw")
    if not _any_under(twin, [f"{name}/" for name in names]):
        cell = with_notes(cell, _NO_BACKWARD_CELL)
    if (side[1] or "").endswith(("bidirectional_rnn", "BiRNN")):
        return cell
    return with_notes(
        cell, "The scopes `fw` and `bw` are taken to mean forward and backward in time."
    )


def _stack(rnns: list[Weights], pattern: re.Pattern[str], others: Collection[str]) -> list[Weights]:
    result = []
    stacks: dict[str, list[tuple[int, Weights]]] = {}
    for rnn in rnns:
        match = pattern.fullmatch(rnn.name)
        if match:
            stacks.setdefault(match[1], []).append((int(match[2]), rnn))
        else:
            result.append(rnn)
    for scope, members in stacks.items():
        numbers, layers = zip(*sorted(members, key=lambda member: member[0]))
        inside = [*others, *(rnn.name for rnn in rnns if rnn not in layers)]
        whole = None
        if numbers == tuple(range(len(layers))) and not _any_under(scope, inside):
            whole = _joined(scope, layers)
        if whole:
            result.append(whole)
        else:
            note = f"It is one layer of {scope!r}, whose layers do not make one {layers[0]._TITLE}."
            result += [with_notes(rnn, note) for rnn in layers]
    return result


def _pair(rnns: list[Weights]) -> list[Weights]:
    result = []
    pairs: dict[str, list[Weights]] = {}
    for rnn in rnns:
        side = _SIDE.fullmatch(rnn.name)
        # In a bidirectional stack each layer reads both directions below. A forward and a
        # backward MultiRNNCell do not read each other, so they stay two.
        if side and not re.search("multi_rnn_cell|MultiRNNCell", rnn.name[side.end(2) :]):
            pairs.setdefault(side[1] or "", []).append(rnn)
        else:
            result.append(rnn)
    for scope, sides in pairs.items():
        sides.sort(key=lambda rnn: rnn.backwards)
        whole = None
        if [rnn.backwards for rnn in sides] == [False, True]:
            whole = _joined(scope or sides[0].kind, [tuple(sides)])
        result += [whole] if whole else sides
    return result


def _joined(name: str, layers: Sequence[Any]) -> Weights | None:
    """One stack, or None if the layers differ in variant or their sizes do not fit."""
    try:
        return stack(layers)._replace(name=name)
    except WeightsError:
        return None


def _note_assumptions(rnn: Weights, others: Collection[str]) -> Weights:
    cudnn = _CUDNN.fullmatch(rnn.name)
    if cudnn and f"{cudnn[1]}opaque_kernel" in others:
        return rnn  # cuDNN's layers take no wrappers, and connect their own cells.
    if len(rnn.layers) > 1:
        rnn = with_notes(rnn, _STACKED_BY_NAME)
    is_stack = _STACK.fullmatch(f"{rnn.name}/cell_0") is not None
    top = rnn.layers[-1][0]  # A repeat of a lower cell would leave a gap in the cells' numbers.
    if is_stack and top.depth == rnn._widths[-1]:
        rnn = with_notes(rnn, _REPEATED_CELL)
    could_be_residual = any(each.depth == len(each.state_kernel) for each in rnn._directions)
    return with_notes(rnn, _WRAPPERS) if is_stack or could_be_residual else rnn


def _any_under(scope: str, names: Collection[str]) -> bool:
    return any(name.startswith(f"{scope}/") for name in names)


def _forward_first(rnn: Weights) -> tuple[bool, str]:
    # Pad numbers with zeros, so that cell_10 sorts after cell_9.
    return rnn.backwards, re.sub(r"\d+", lambda digits: digits[0].zfill(9), rnn.name)
