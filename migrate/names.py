"""What an expression refers to, followed through scopes, imports and aliases."""

import re

import libcst as cst
from libcst import metadata
from libcst.helpers import get_full_name_for_node

from . import api
from .syntax import Tree

_COMPAT = re.compile(r"^tensorflow(\.compat\.v[12])+\b")
_UNKNOWN: frozenset[str | None] = frozenset({None})


class Names:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._scopes = tree.wrapper.resolve(metadata.ScopeProvider)
        self.star_imports = [
            node for node in tree.all(cst.ImportFrom) if isinstance(node.names, cst.ImportStar)
        ]
        self._foreign_stars = [
            node for node in self.star_imports if _module_of(node) != api.ASCEND_STAR_IMPORT
        ]

    def scope(self, node: cst.CSTNode) -> metadata.Scope:
        # libcst gives some nodes no scope, such as the names in an import.
        while (scope := self._scopes.get(node)) is None:
            node = self._tree.parent(node)
        return scope

    def bindings(self, name: cst.Name) -> list[metadata.Assignment]:
        """Every place in the file that binds the variable, whether before or after `name`."""
        found = self.scope(name)[name.value]
        return [binding for binding in found if isinstance(binding, metadata.Assignment)]

    def paths(self, node: cst.BaseExpression) -> frozenset[str | None]:
        """The dotted paths that `node` may stand for, with None for a value of unknown origin."""
        return frozenset(
            path and _COMPAT.sub("tensorflow", path) for path in self._paths(node, frozenset())
        )

    def must_be(self, node: cst.BaseExpression, function: api.Function) -> bool:
        return self.paths(node) <= function.paths and not self._star_may_rebind(node)

    def may_be(self, node: cst.BaseExpression, function: api.Function) -> bool:
        """Whether `node` could be the function, or is named like it: enough to be reported."""
        return function.name in self.last_names(node)

    def last_names(self, node: cst.BaseExpression) -> set[str]:
        """The last part of the name, both as it is written and as it was before any alias."""
        names = {path.rpartition(".")[2] for path in self.paths(node) if path}
        written = node.attr if isinstance(node, cst.Attribute) else node
        return names | {written.value} if isinstance(written, cst.Name) else names

    def function(self, node: cst.BaseExpression) -> cst.FunctionDef | None:
        """The function in this file that `node` is sure to name."""
        if isinstance(node, cst.Name) and not self._star_may_rebind(node):
            match self.bindings(node):
                case [metadata.Assignment(node=cst.FunctionDef() as function)]:
                    return function
        return None

    def _paths(self, node: cst.BaseExpression, seen: frozenset[cst.Name]) -> frozenset[str | None]:
        if isinstance(node, cst.Attribute):
            owners = self._paths(node.value, seen)
            return frozenset(owner and f"{owner}.{node.attr.value}" for owner in owners)
        if not isinstance(node, cst.Name) or node in seen:
            return _UNKNOWN
        if bindings := self.bindings(node):
            return frozenset().union(*(self._bound_paths(b, seen | {node}) for b in bindings))
        if self.star_imports and not self._foreign_stars:
            return frozenset({api.ASCEND_NAMES.get(node.value)})
        return _UNKNOWN

    def _bound_paths(
        self, binding: metadata.Assignment, seen: frozenset[cst.Name]
    ) -> frozenset[str | None]:
        node = binding.node
        if isinstance(node, cst.Import | cst.ImportFrom):
            return frozenset(path for name, path in imported_names(node) if name == binding.name)
        if isinstance(target := self._tree.parent(node), cst.AssignTarget):
            return self._paths(cst.ensure_type(self._tree.parent(target), cst.Assign).value, seen)
        return _UNKNOWN

    def _star_may_rebind(self, node: cst.BaseExpression) -> bool:
        # Only bare functions: a star import that brings its own `tf` brings the same TensorFlow.
        return isinstance(node, cst.Name) and any(
            isinstance(binding.scope, metadata.GlobalScope)
            and self._tree.span(binding.node) < self._tree.span(star)
            for star in self._foreign_stars
            for binding in self.bindings(node)
        )


def imported_names(node: cst.Import | cst.ImportFrom) -> list[tuple[str, str]]:
    """The names that an import binds, each with the dotted path it then stands for."""
    if isinstance(node.names, cst.ImportStar):
        return []
    bound = []
    for alias in node.names:
        name = alias.evaluated_name
        if isinstance(node, cst.ImportFrom):
            path = f"{_module_of(node)}.{name}"
        else:
            path = name = name if alias.asname else name.partition(".")[0]
        bound.append((alias.evaluated_alias or name, path))
    return bound


def _module_of(node: cst.ImportFrom) -> str:
    module = get_full_name_for_node(node.module) if node.module else None
    return "." * len(node.relative) + (module or "")
