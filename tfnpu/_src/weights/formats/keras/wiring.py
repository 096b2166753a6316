"""Which layers of a model's config feed each other directly."""

from __future__ import annotations

import collections
from typing import Any, Iterator


def sole_sources(config: Any, sequential: bool) -> dict[str, str]:
    """For each layer that is the only reader of another's first output, that other layer."""
    if sequential:
        names = [layer["config"].get("name") for layer in config["layers"]]
        once = {name for name, count in collections.Counter(names).items() if count == 1}
        return {above: below for below, above in zip(names, names[1:]) if {above, below} <= once}
    calls = {layer["name"]: layer["inbound_nodes"] for layer in config["layers"]}
    readers = collections.Counter(_tensors([list(calls.values()), config["output_layers"]]))
    sources = {}
    for name, nodes in calls.items():
        source, output = next(_tensors(nodes), ("", -1))
        if output == 0 and readers[source, 0] == len(nodes) == len(calls[source]) == 1:
            sources[name] = source
    return sources


def _tensors(value: Any) -> Iterator[tuple[str, int]]:
    """The layer and output of each `[layer, call, output]`, as every Keras writes a tensor."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        if [type(item) for item in value[:3]] == [str, int, int]:
            yield value[0], value[2]
        for item in value:
            yield from _tensors(item)
