"""Finds the calls that may lead to a function, going by names alone."""

from collections import defaultdict
from collections.abc import Iterable

import libcst as cst

from .module import Module


def calls_of(module: Module, names: Iterable[str]) -> list[cst.Call]:
    """The calls of anything with one of these names, directly or through the file's functions."""
    calls_by_name = module.cached(_calls_by_name)
    pending, seen, found = list(names), set(), []
    while pending:
        name = pending.pop()
        if name not in seen:
            seen.add(name)
            for call in calls_by_name.get(name, ()):
                found.append(call)
                pending += names_around(module, call)
    return found


def names_around(module: Module, node: cst.CSTNode) -> list[str]:
    """The names of the functions and classes that contain the node."""
    return [
        outer.name.value
        for outer in module.tree.ancestors(node)
        if isinstance(outer, cst.FunctionDef | cst.ClassDef)
    ]


def _calls_by_name(module: Module) -> dict[str, list[cst.Call]]:
    calls = defaultdict(list)
    for call in module.tree.all(cst.Call):
        for name in module.names.last_names(call.func):
            calls[name].append(call)
    return calls
