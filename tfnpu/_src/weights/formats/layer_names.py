"""Stores a stack in formats whose op runs a single layer, under names such as `layer_1_of_2/`."""

from __future__ import annotations

import dataclasses
import re

from ..combining import stack
from ..model import GRUWeights, WeightsError

# Only our own naming scheme proves a stack. A model that calls its layers `layer_1` and `layer_2`
# may have a residual connection between them.
_PART = re.compile(
    r"(?:(.*)/)?layer_(\d+)_of_(\d+)(?:/(fw|bw))?(?:/dynamic_gru_v2)?(?:/dynamicgruv2)?", re.DOTALL
)


def layer_prefixes(gru: GRUWeights, scope: str | None, split_directions: bool = False) -> list[str]:
    """The prefix of each layer's arrays, to which `fw/` and `bw/` are added if they are split."""
    start = f"{scope.rstrip('/')}/" if scope else ""
    count = len(gru.layers)
    if count == 1 and not split_directions:
        return [start]
    return [f"{start}layer_{number}_of_{count}/" for number in range(1, count + 1)]


def join_layers(found: list[GRUWeights]) -> list[GRUWeights]:
    """Put together the GRUs named by `layer_prefixes`, and keep the others as they are."""
    others = []
    stacks: dict[tuple[str, int], dict[int, dict[str | None, GRUWeights]]] = {}
    for gru in found:
        match = _PART.fullmatch(gru.name)
        if match:
            scope, number, count, half = match.groups()
            layers = stacks.setdefault((scope or "gru", int(count)), {})
            layers.setdefault(int(number), {})[half] = gru
        else:
            others.append(gru)
    return others + [_join(name, count, layers) for (name, count), layers in stacks.items()]


def _join(name: str, count: int, layers: dict[int, dict[str | None, GRUWeights]]) -> GRUWeights:
    ordered = [layers.get(number + 1, {}) for number in range(len(layers))]
    if len(ordered) != count or any(set(each) not in ({None}, {"fw", "bw"}) for each in ordered):
        raise WeightsError(f"Part of the {count} layers of {name!r} is missing. Convert it again.")
    gru = stack([each[None] if None in each else (each["fw"], each["bw"]) for each in ordered])
    return dataclasses.replace(gru, name=name)
