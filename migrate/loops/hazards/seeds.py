"""Finds seeded random ops. Unrolled, each step draws the same numbers; in a loop, new ones."""

import re

import libcst as cst

from ...analysis import libraries
from ...analysis.value_graph import ValueGraph
from .verdict import Hazard

_RANDOM = re.compile(r"dropout|keep_prob|noise", re.IGNORECASE)


def find_seed(
    graph: ValueGraph, call: cst.Call, callee: cst.BaseExpression | None = None
) -> Hazard | None:
    """A hazard if the call may seed dropout or noise.

    Pass `callee` if the call is known to reach a function other than the one that it names.
    """
    called = graph.names.last_names(callee or call.func)
    arguments = list(call.args)
    if "partial" in called and arguments:
        called = graph.names.last_names(arguments.pop(0).value)
    keywords = {each.keyword.value: each.value for each in arguments if each.keyword}
    positional = [each.value for each in arguments if not each.keyword and not each.star]
    positions = [
        libraries.SEED_POSITIONS[name] for name in called & libraries.SEED_POSITIONS.keys()
    ]
    if not (positions or any(_RANDOM.search(word) for word in (*called, *keywords))):
        return None

    seeds = [value for keyword, value in keywords.items() if keyword.endswith("seed")]
    seeds += [positional[position] for position in positions if position < len(positional)]
    hidden = positions and any(each.star and not _lacks_seed(graph, each) for each in arguments)
    if hidden or not all(_is_none(graph, seed) for seed in seeds):
        return Hazard(
            call,
            "may seed dropout or noise, which repeats one draw when unrolled but not in a loop",
        )
    return None


def _is_none(graph: ValueGraph, node: cst.BaseExpression) -> bool:
    origins = list(graph.origins(node))
    return bool(origins) and all(isinstance(o, cst.Name) and o.value == "None" for o in origins)


def _lacks_seed(graph: ValueGraph, argument: cst.Arg) -> bool:
    """Whether `**options` is a literal dict that has no seed and is used nowhere else."""
    options = graph.flow.value(argument.value)
    if isinstance(argument.value, cst.Name):
        target = graph.flow.origin(argument.value)
        readers = graph.flow.readers(target) if target else None
        parents = [graph.tree.parent(reader) for reader in readers or ()]
        if not parents or not all(isinstance(p, cst.Arg) and p.star for p in parents):
            return False
    match options:
        case cst.Dict(elements=elements):
            return all(
                isinstance(each, cst.DictElement)
                and isinstance(each.key, cst.SimpleString)
                and "seed" not in each.key.value
                for each in elements
            )
        case cst.Call(func=cst.Name("dict"), args=items):
            return all(each.keyword and "seed" not in each.keyword.value for each in items)
    return False
