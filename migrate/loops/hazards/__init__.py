"""Hazards: the reasons why a loop might not compute what an unrolled call does.

The checks use `analysis.value_graph`, which says where each value may come from. `cells` follows a
cell to the code that it runs at each step, `effects` and `seeds` check that code, and `gradients`
checks what the file differentiates. `overrides` looks for `gradient_override_map` around the call.

The checks are conservative. A false positive only leaves a call for the user to migrate by hand,
while a false negative would silently change their results.
"""

import libcst as cst

from ...analysis.module import Module
from ...base.errors import Declined
from . import overrides
from .cells import Cells
from .gradients import Gradients
from .verdict import Assumption, Hazard


def assess(
    module: Module, call: cst.Call, cells: list[cst.BaseExpression], inputs: cst.BaseExpression
) -> list[str]:
    """Returns the assumptions under which `call` can be rewritten, or raises Declined."""
    cell_checks, gradient_checks = module.cached(_checks)
    found = [
        Assumption(with_verify_hint(module, each.what)) if isinstance(each, Assumption) else each
        for cell in cells
        for each in cell_checks.check(cell)
    ]
    found += gradient_checks.check(call, inputs)
    found += overrides.check(module, call)
    for each in found:
        if isinstance(each, Hazard):
            raise Declined(f"line {module.tree.line(each.node)} {each.what}")
    return list(dict.fromkeys(each.what for each in found))


def with_verify_hint(module: Module, assumption: str) -> str:
    """Adds a hint to run `tfnpu verify`, unless the rewritten code will not call tfnpu."""
    if module.options.target == "ascend":
        return assumption
    return f"{assumption}; `tfnpu verify SCRIPT` compares the loop with its unrolled form"


def exposes_gradients(module: Module) -> bool:
    return module.cached(_checks)[1].are_exposed


def _checks(module: Module) -> tuple[Cells, Gradients]:
    return Cells(module.value_graph), Gradients(module.value_graph)
