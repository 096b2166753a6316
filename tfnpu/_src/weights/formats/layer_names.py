"""Stores a stack in formats whose op runs a single layer, under names such as `layer_1_of_2/`."""

from __future__ import annotations

import re
from typing import Sequence

from ..combining import stack
from ..model import Weights, WeightsError
from ..unreadable import Found, attempt, readable

# Only our own naming scheme proves a stack. A model that calls its layers `layer_1` and `layer_2`
# may have a residual connection between them.
_PART = re.compile(
    r"(?:(.*)/)?layer_(\d+)_of_(\d+)(?:/(fw|bw))?"
    r"(?:/dynamic_gru_v2|/dynamic_rnn)?(?:/dynamicgruv2|/dynamicrnn)?",
    re.DOTALL,
)


def layer_prefixes(
    weights: Weights, scope: str | None, split_directions: bool = False
) -> list[str]:
    """The prefix of each layer's arrays, to which `fw/` and `bw/` are added if they are split."""
    start = f"{scope.rstrip('/')}/" if scope else ""
    count = len(weights.layers)
    if count == 1 and not split_directions:
        return [start]
    return [f"{start}layer_{number}_of_{count}/" for number in range(1, count + 1)]


def join_layers(found: Sequence[Found]) -> list[Found]:
    """Put together the layers named by `layer_prefixes`, and keep the others as they are."""
    others = []
    stacks: dict[tuple[str, str, int], dict[int, dict[str | None, Found]]] = {}
    for each in found:
        match = _PART.fullmatch(each.name)
        if match:
            scope, number, count, half = match.groups()
            layers = stacks.setdefault((each.kind, scope or each.kind, int(count)), {})
            layers.setdefault(int(number), {})[half] = each
        else:
            others.append(each)
    return others + [
        attempt(kind, name, _join, name, count, layers)
        for (kind, name, count), layers in stacks.items()
    ]


def _join(name: str, count: int, layers: dict[int, dict[str | None, Found]]) -> Weights:
    ordered = [
        {half: readable(each) for half, each in layers.get(number + 1, {}).items()}
        for number in range(len(layers))
    ]
    if len(ordered) != count or any(set(each) not in ({None}, {"fw", "bw"}) for each in ordered):
        raise WeightsError(f"Part of the {count} layers of {name!r} is missing. Convert it again.")
    joined = stack([each[None] if None in each else (each["fw"], each["bw"]) for each in ordered])
    return joined._replace(name=name)
