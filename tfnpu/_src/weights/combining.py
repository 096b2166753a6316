"""Join RNNs that a file stores apart."""

from __future__ import annotations

from typing import Any, Sequence

from .gates import AnyWeights
from .model import Weights, WeightsError


def stack(layers: Sequence[AnyWeights | tuple[AnyWeights, AnyWeights]]) -> AnyWeights:
    """One RNN in which each of `layers` reads the outputs of the one before.

    A pair is the forward and the backward half of one layer. Only sizes and variants are checked:
    the caller must know that the model really connected the layers in this way.

    Raises:
        WeightsError: If they do not fit each other.
    """
    parts: list[Any] = [layer if isinstance(layer, Weights) else _pair(*layer) for layer in layers]
    if not parts:
        raise WeightsError("There is no GRU, LSTM or plain RNN to stack.")
    if len({part.backwards for part in parts}) > 1:
        raise WeightsError("Cannot stack a layer that runs backwards with one that does not.")
    for below, above in zip(parts, parts[1:]):
        width = below._widths[-1] * (2 if below.bidirectional else 1)
        if above.depth != width:
            raise WeightsError(
                f"{above.name!r} takes inputs {above.depth} wide, but {below.name!r} gives "
                f"{width}. Name the layers of a stack from the bottom up."
            )
    return _joined(parts, layers=tuple(layer for part in parts for layer in part.layers))


def with_notes(weights: AnyWeights, *notes: str) -> AnyWeights:
    """`weights` with those of `notes` added that they do not have yet."""
    return weights._replace(notes=tuple(dict.fromkeys((*weights.notes, *notes))))


def _pair(forward: AnyWeights, backward: AnyWeights) -> AnyWeights:
    halves = (forward, backward)
    if forward.backwards or any(len(half.layers) > 1 or half.bidirectional for half in halves):
        raise WeightsError(
            f"Cannot pair {forward.name!r} with {backward.name!r}: each must be one layer in one "
            "direction, the forward one first. Two stacks that never mix remain two."
        )
    return _joined(halves, layers=(forward.layers[0] + backward.layers[0],))


def _joined(parts: Sequence[AnyWeights], layers: tuple[tuple[Any, ...], ...]) -> AnyWeights:
    name = " + ".join(part.name for part in parts)
    if len({part._variant for part in parts}) > 1:
        raise WeightsError(
            f"Cannot join {name!r}: they differ in kind, reset form, activations or clip."
        )
    mixed = len({part.forget_bias for part in parts}) > 1
    return parts[0]._replace(
        layers=layers,
        name=name,
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        sources=tuple(dict.fromkeys(source for part in parts for source in part.sources)),
        **({"forget_bias": None} if mixed else {}),
    )
