"""Join GRUs that a file stores apart."""

from __future__ import annotations

import dataclasses
from typing import Sequence

from .model import Direction, GRUWeights, WeightsError


def stack(layers: Sequence[GRUWeights | tuple[GRUWeights, GRUWeights]]) -> GRUWeights:
    """One GRU in which each of `layers` reads the outputs of the one before.

    A pair is the forward and the backward half of one layer. Only sizes and variants are checked:
    the caller must know that the model really connected the layers in this way.

    Raises:
        WeightsError: If they do not fit each other.
    """
    parts = [layer if isinstance(layer, GRUWeights) else _pair(*layer) for layer in layers]
    if not parts:
        raise WeightsError("There is no GRU to stack.")
    if len({part.backwards for part in parts}) > 1:
        raise WeightsError("Cannot stack a GRU that runs backwards with one that does not.")
    for below, above in zip(parts, parts[1:]):
        width = below.units[-1] * (2 if below.bidirectional else 1)
        if above.depth != width:
            raise WeightsError(
                f"{above.name!r} takes inputs {above.depth} wide, but {below.name!r} gives "
                f"{width}. Name the layers of a stack from the bottom up."
            )
    return _joined(parts, layers=tuple(layer for part in parts for layer in part.layers))


def with_notes(gru: GRUWeights, *notes: str) -> GRUWeights:
    """`gru` with those of `notes` added that it does not have yet."""
    return dataclasses.replace(gru, notes=tuple(dict.fromkeys((*gru.notes, *notes))))


def _pair(forward: GRUWeights, backward: GRUWeights) -> GRUWeights:
    halves = (forward, backward)
    if forward.backwards or any(len(half.layers) > 1 or half.bidirectional for half in halves):
        raise WeightsError(
            f"Cannot pair {forward.name!r} with {backward.name!r}: each must be one layer in one "
            "direction, the forward one first. Two stacks that never mix remain two GRUs."
        )
    return _joined(halves, layers=(forward.layers[0] + backward.layers[0],))


def _joined(parts: Sequence[GRUWeights], layers: tuple[tuple[Direction, ...], ...]) -> GRUWeights:
    name = " + ".join(part.name for part in parts)
    if len({(part.reset_after, part.activations, part.clip) for part in parts}) > 1:
        raise WeightsError(f"Cannot join {name!r}: they differ in reset form, activations or clip.")
    return dataclasses.replace(
        parts[0],
        layers=layers,
        name=name,
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        sources=tuple(dict.fromkeys(source for part in parts for source in part.sources)),
    )
