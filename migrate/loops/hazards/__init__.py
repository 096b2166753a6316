"""Hazards: the reasons why a loop might not compute what an unrolled call does.

The checks use `analysis.value_graph`, which says where each value may come from. `cells` follows a
cell to the code that it runs at each step, `effects` and `seeds` check that code, and `gradients`
checks what the file differentiates. `overrides` looks for `gradient_override_map` around the call.
`feeds`, `op_names` and `graph_tools` look for code that needs the unrolled graph itself.
All read `Module.program`, so code in the project's other files counts as the file's own does.

The checks are conservative. A false positive only leaves a call for the user to migrate by hand,
while a false negative would silently change their results.
"""

import libcst as cst

from ...analysis.module import Module
from ...base import known_names
from ...base.errors import Declined
from . import graph_tools, op_names, overrides
from .cells import Cells
from .feeds import Feeds
from .gradients import Gradients
from .verdict import Assumption, Hazard


def assess(
    module: Module, call: cst.Call, cells: list[cst.BaseExpression], inputs: cst.BaseExpression
) -> list[str]:
    """Returns the assumptions under which `call` can be rewritten, or raises Declined."""
    module = module.program
    cell_checks, gradient_checks, feeds = module.cached(_checks)
    function = known_names.STATIC_RNN if len(cells) == 1 else known_names.STATIC_BIDIRECTIONAL_RNN
    lengths = _lengths(call, function)
    # With lengths, TensorFlow calls the cell under "cond". With two directions, under "fw/fw".
    keeps_scopes = len(cells) == 1 and lengths is None
    found = [
        Assumption(with_verify_hint(module, each.what)) if isinstance(each, Assumption) else each
        for cell in cells
        for each in cell_checks.check(cell, keeps_scopes)
    ]
    found += gradient_checks.check(call, inputs)
    found += gradient_checks.check_padding(inputs) if lengths is None else ()
    found += overrides.check(module, call)
    found += feeds.check(call, inputs)
    found += op_names.check_unrolled(module, call, function)
    found += graph_tools.check(module, call)
    found += (
        Assumption(f"assumed that {name}, which cannot be parsed, does not need the unrolled graph")
        for name in module.unread_relatives
    )
    for each in found:
        if isinstance(each, Hazard):
            raise Declined(f"{module.tree.place(each.node)} {each.what}")
    return list(dict.fromkeys(each.what for each in found))


def assess_dynamic(
    module: Module, call: cst.Call | None, function: known_names.KnownFunction
) -> None:
    """Raises Declined if some code needs the ops of TensorFlow's own loop."""
    excerpts = module.facts.relatives.excerpts if module.facts.relatives else ()
    if any(graph_tools.may_be_in(e.text) or op_names.may_be_in(e.text) for e in excerpts):
        module = module.program
    hazard = op_names.check(module, call, function) or next(graph_tools.check(module, call), None)
    if hazard:
        raise Declined(f"{module.tree.place(hazard.node)} {hazard.what}")


def with_verify_hint(module: Module, assumption: str) -> str:
    """Adds a hint to run `tfnpu verify`, unless the rewritten code will not call tfnpu."""
    if module.options.target == "ascend":
        return assumption
    return f"{assumption}; `tfnpu verify SCRIPT` compares the loop with its unrolled form"


def exposes_gradients(module: Module) -> bool:
    return module.cached(_checks)[1].are_exposed


def may_be_fed(module: Module, node: cst.BaseExpression) -> bool:
    return node in module.cached(_checks)[2].fed


def _lengths(call: cst.Call, function: known_names.KnownFunction) -> cst.Arg | None:
    """The argument that may give the call a `sequence_length`."""
    for position, argument in enumerate(call.args):
        role = argument.keyword.value if argument.keyword else position
        is_none = isinstance(argument.value, cst.Name) and argument.value.value == "None"
        is_lengths = role in ("sequence_length", function.parameters.index("sequence_length"))
        if argument.star or (is_lengths and not is_none):
            return argument
    return None


def _checks(module: Module) -> tuple[Cells, Gradients, Feeds]:
    graph = module.value_graph
    return Cells(graph), Gradients(graph), Feeds(graph)
