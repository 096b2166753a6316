"""Joins the records of a program that runs in one loop.

In a TensorFlow loop, each value that is saved costs five ops a step, and as many to read it back.
On small shapes that is more than the cell's own arithmetic.
"""

from __future__ import annotations

import collections
import functools

from .gradients import Programs
from .program import BUNDLE, RECORD, Builder, Value, rewritten
from .stages import stages


@functools.lru_cache(maxsize=64)
def with_bundled_records(programs: Programs) -> Programs:
    forward, backward, targets = programs
    # A factor of a sum is read after the loop, where taking it out of a bundle would be a copy.
    factors = (backward.nodes[n] for each in backward.sums for n in each)
    apart = {forward.records[node.attribute] for node in factors if node.op == RECORD}
    apart.update(forward.outputs)
    order = stages(forward, in_one_loop=True)
    in_loop = {n for stage in order if stage.is_loop for n in stage.nodes} - apart
    builder, groups = Builder(forward.nodes), collections.defaultdict(list)
    for n in forward.records:
        groups[forward.nodes[n].dtype if n in in_loop else n].append(Value(builder, n))

    records: list[Value] = []
    places = {}  # For each former record, the number of its bundle and its first column there.
    for parts in groups.values():
        width = 0
        for part in parts:
            places[part.number] = len(records), width
            width += part.width
        is_alone = len(parts) == 1
        records.append(parts[0] if is_alone else builder.add(BUNDLE, parts, width, parts[0].dtype))

    def read(builder: Builder, n: int, copies: dict[int, Value]) -> Value | None:
        node = backward.nodes[n]
        if node.op == "slice":
            return copies[node.arguments[0]].columns(node.attribute, node.width)
        if node.op != RECORD:
            return None
        number, start = places[forward.records[node.attribute]]
        bundle = builder.add(RECORD, [], records[number].width, node.dtype, number)
        return bundle.columns(start, node.width)

    numbers = tuple(record.number for record in records)
    bundling = forward._replace(nodes=tuple(builder.nodes), records=numbers)
    return Programs(bundling, rewritten(backward, Builder(), read).pruned(), targets)
