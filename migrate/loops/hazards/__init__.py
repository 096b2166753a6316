"""Whether a loop computes what an unrolled call does.

`values` says where each value of a file may come from. On top of it, `cells` follows a cell to
the code of its step, `effects` and `seeds` judge that code, and `gradients` looks at what the file
differentiates. A false alarm leaves a call for its author to move; a miss would change
their numbers.
"""

import libcst as cst

from ...analysis.module import Module
from ...base.errors import Declined
from .cells import Cells
from .gradients import Gradients
from .verdict import Assumption, Hazard


def assess(
    module: Module, call: cst.Call, cells: list[cst.BaseExpression], inputs: cst.BaseExpression
) -> list[str]:
    """Returns what must be assumed for `call` to move. Raises Declined if it has to stay."""
    cell_checks, gradient_checks = module.cached(_checks)
    found = [
        Assumption(with_verify_hint(module, each.what)) if isinstance(each, Assumption) else each
        for cell in cells
        for each in cell_checks.check(cell)
    ]
    found += gradient_checks.check(call, inputs)
    for each in found:
        if isinstance(each, Hazard):
            raise Declined(f"line {module.tree.line(each.node)} {each.what}")
    return list(dict.fromkeys(each.what for each in found))


def with_verify_hint(module: Module, assumption: str) -> str:
    """Adds the way to test an assumption, which works only for calls of tfnpu."""
    if module.options.target == "ascend":
        return assumption
    return f"{assumption}; `tfnpu verify SCRIPT` compares the loop with its unrolled form"


def exposes_gradients(module: Module) -> bool:
    return module.cached(_checks)[1].are_exposed


def _checks(module: Module) -> tuple[Cells, Gradients]:
    return Cells(module.value_graph), Gradients(module.value_graph)
