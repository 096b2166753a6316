"""Every place where a file uses one of TensorFlow's names, called or not."""

from collections import defaultdict
from collections.abc import Iterator

import libcst as cst

from ..base import known_names
from .module import Module

Reference = cst.Name | cst.Attribute

_PACKAGES = ("tensorflow.", "keras.", "tf_keras.")


def uses_of(module: Module, name: str) -> list[Reference]:
    """The references that may be to TensorFlow's `name`. An alias counts where it is used."""
    return module.cached(_index).get(name, []) if name in module.tree.text else []


def call_of(module: Module, reference: Reference) -> cst.Call | None:
    parent = module.tree.parent(reference)
    return parent if isinstance(parent, cst.Call) else None


def _index(module: Module) -> dict[str, list[Reference]]:
    found = defaultdict(list)
    nodes: list[Reference] = [*module.tree.all(cst.Name), *module.tree.all(cst.Attribute)]
    for node in nodes:
        for name in set(_tensorflow_names(module, node)):
            if name in known_names.REWRITTEN_NAMES | known_names.REPORTED_NAMES and _is_use(
                module, node
            ):
                found[name].append(node)
    return found


def _tensorflow_names(module: Module, node: Reference) -> Iterator[str]:
    for path in module.names.paths(node):
        if path and path.startswith(_PACKAGES):
            yield path.rpartition(".")[2]
    root: cst.BaseExpression = node
    while isinstance(root, cst.Attribute):
        root = root.value
    may_come_from_star = isinstance(root, cst.Name) and not module.names.bindings(root)
    if may_come_from_star and module.names.star_imports:
        yield from module.names.last_names(node)


def _is_read(module: Module, alias: cst.Name) -> bool:
    scope = module.names.bindings(alias)[0].scope
    reads = module.flow.reads(alias.value)
    return any(each.scope is scope for read in reads for each in module.names.bindings(read)[:1])


def _is_use(module: Module, node: Reference) -> bool:
    match module.tree.parent(node):
        case cst.Attribute(attr=label) | cst.Arg(keyword=label) if label is node:
            return False
        case cst.AssignTarget() | cst.Del():
            return False
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Name() as alias)]):
            is_member = isinstance(module.names.scope(alias), cst.metadata.ClassScope)
            return is_member or not _is_read(module, alias)
    return not any(isinstance(n, cst.Import | cst.ImportFrom) for n in module.tree.ancestors(node))
