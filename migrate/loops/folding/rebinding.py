"""Finds the globals that may get another value than the one that their own file shows."""

import libcst as cst
from libcst import metadata

from ...analysis.module import Module
from ...analysis.value_graph import text_of


def is_replaced(module: Module, node: cst.BaseExpression) -> bool:
    """Whether another file assigns the global that the node names, as in `helpers.AXIS = 1`."""
    program = module.program
    bindings, labels = program.cached(_replaced)
    return any(
        each in bindings or (each.scope is each.scope.globals and labels & {each.name, ""})
        for each in (program.names.definers(node) if bindings or labels else ())
    )


def constant(module: Module, node: cst.BaseExpression) -> cst.BaseExpression:
    """The expression that the node is sure to stand for, or else the node."""
    if not isinstance(node, cst.Name):
        return node
    scopes = {each.scope for each in module.names.bindings(node)[:1]}
    is_unsure = (
        is_replaced(module, node)
        or module.names.star_may_rebind(node)
        or not scopes.isdisjoint(module.cached(_written_by_name))
    )
    return node if is_unsure else module.flow.constant(node)


def _replaced(module: Module) -> tuple[set[metadata.Assignment | str], set[str]]:
    """The bindings, and the names that `setattr` sets on a module. An empty one may be any."""
    names = module.names
    written = filter(module.flow.is_written, module.tree.all(cst.Attribute))
    labels = set()
    for call in module.tree.all(cst.Call):
        match call:
            case cst.Call(func=cst.Name("setattr"), args=[owner, label, _]):
                if any(names.paths(owner.value)):
                    labels.add(text_of(label.value))
    return {binding for each in written for binding in names.imported(each)}, labels


def _written_by_name(module: Module) -> set[metadata.Scope]:
    """The global scopes of the files that use `exec` or `globals`."""
    return {
        module.names.scope(call).globals
        for call in module.tree.all(cst.Call)
        if isinstance(call.func, cst.Name) and call.func.value in ("exec", "globals")
    }
