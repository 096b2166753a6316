"""Finds calls that run under `gradient_override_map`.

An override applies to every op of a type that is made under it. A loop makes other ops than the
unrolled call does: an `Identity` for the state at each step, for one, and no `Pack`.
"""

from collections.abc import Iterator

import libcst as cst

from ...analysis import callers
from ...analysis.module import Module
from .verdict import Hazard


def check(module: Module, call: cst.Call) -> Iterator[Hazard]:
    blocks = module.cached(_overriding_blocks)
    if not blocks:
        return
    for place in [call, *callers.calls_of(module, callers.names_around(module, call))]:
        for outer in module.tree.ancestors(place):
            if outer in blocks:
                yield Hazard(
                    blocks[outer],
                    "overrides gradients by op type, and a loop is made of other ops",
                )


def _overriding_blocks(module: Module) -> dict[cst.CSTNode, cst.BaseExpression]:
    """Each `with` statement that may enter an override, and the item that does."""
    overrides = set(callers.calls_of(module, ["gradient_override_map"]))
    return {
        block: item.item
        for block in (module.tree.all(cst.With) if overrides else ())
        for item in block.items
        if module.flow.value(item.item) in overrides
    }
