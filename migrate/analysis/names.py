"""Name resolution: what an expression refers to, through scopes, imports and aliases."""

from collections import defaultdict
from typing import TypeVar, cast

import libcst as cst
from libcst import metadata
from libcst.helpers import get_full_name_for_node

from ..base import known_names
from .libcst_internals import Scopes
from .syntax import Tree

_UNKNOWN: frozenset[str | None] = frozenset({None})
Binder = TypeVar("Binder", bound=cst.CSTNode)

_Key = tuple[metadata.Scope, str]


class Names:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._scopes = tree.resolve(Scopes)
        self.star_imports = [
            node for node in tree.all(cst.ImportFrom) if isinstance(node.names, cst.ImportStar)
        ]
        # Both go by the global scope of the file that has the import.
        self._star_names: dict[metadata.Scope, dict[str, str]] = defaultdict(dict)
        self._foreign_stars: dict[metadata.Scope, list[cst.ImportFrom]] = defaultdict(list)
        for star in self.star_imports:
            known = _known_names(module_of(star))
            self._star_names[self.scope(star).globals] |= known
            if not known:
                self._foreign_stars[self.scope(star).globals].append(star)
        self._bindings: dict[_Key, list[metadata.Assignment]] = {}
        self._binders: dict[_Key, dict[type, list[cst.CSTNode]]] = {}
        self._answers: dict[cst.BaseExpression, frozenset[str | None]] = {}
        self._resolved: dict[_Key | metadata.Assignment, frozenset[str | None]] = {}

    def scope(self, node: cst.CSTNode) -> metadata.Scope:
        scope: metadata.Scope | None
        # libcst gives some nodes no scope, such as the names in an import.
        while (scope := self._scopes.get(node)) is None:
            node = self.tree.parent(node)
        return scope

    def bindings(self, name: cst.Name) -> list[metadata.Assignment]:
        """Every place in the file that binds the variable, whether before or after `name`."""
        key = scope, spelling = self.scope(name), name.value
        if key not in self._bindings:
            self._bindings[key] = [b for b in scope[spelling] if isinstance(b, metadata.Assignment)]
        return self._bindings[key]

    def binders(self, name: cst.Name, kind: type[Binder]) -> list[Binder]:
        """The nodes of one kind that bind the variable. This is quick however many others do."""
        key = self.scope(name), name.value
        if key not in self._binders:
            self._binders[key] = defaultdict(list)
            for binding in self.bindings(name):
                self._binders[key][type(binding.node)].append(binding.node)
        return cast(list[Binder], self._binders[key][kind])

    def imported(self, node: cst.BaseExpression) -> list[metadata.Assignment | str]:
        """The bindings in the project's other files that the node may stand for.

        A string is the path of something from outside. Only `LinkedNames` knows any.
        """
        return []

    def definers(self, node: cst.BaseExpression) -> list[metadata.Assignment]:
        """The node's bindings, with an import replaced by what it leads to, if that is known."""
        bindings = self.bindings(node) if isinstance(node, cst.Name) else []
        if not (imported := self.imported(node)):
            return bindings
        own = [each for each in bindings if not isinstance(each.node, cst.Import | cst.ImportFrom)]
        return own + [each for each in imported if not isinstance(each, str)]

    def paths(self, node: cst.BaseExpression) -> frozenset[str | None]:
        """The dotted paths that `node` may stand for, with None for a value of unknown origin."""
        if (paths := self._answers.get(node)) is None:
            paths = frozenset(p and known_names.without_compat(p) for p in self._paths(node))
            self._answers[node] = paths
        return paths

    def path_of(self, node: cst.BaseExpression) -> str:
        """The one dotted path that the node is sure to stand for, or else an empty string."""
        first, *others = self.paths(node) or [None]
        return "" if others or first is None else first

    def must_be(self, node: cst.BaseExpression, function: known_names.KnownFunction) -> bool:
        return self.paths(node) <= function.paths and not self.star_may_rebind(node)

    def may_be(self, node: cst.BaseExpression, function: known_names.KnownFunction) -> bool:
        """Whether `node` could be the function or has its name, which is enough for a report."""
        return function.name in self.last_names(node)

    def last_names(self, node: cst.BaseExpression) -> set[str]:
        """The last component of the name, both as written and with aliases resolved."""
        names = {path.rpartition(".")[2] for path in self.paths(node) if path}
        names |= {each.name for each in self.imported(node) if not isinstance(each, str)}
        written = node.attr if isinstance(node, cst.Attribute) else node
        return names | {written.value} if isinstance(written, cst.Name) else names

    def function(self, node: cst.BaseExpression) -> cst.FunctionDef | None:
        """The function that `node` is sure to name."""
        if self._paths(node) == _UNKNOWN and not self.star_may_rebind(node):
            match self.definers(node):
                case [metadata.Assignment(node=cst.FunctionDef() as function)]:
                    return function
        return None

    def _paths(self, node: cst.BaseExpression) -> frozenset[str | None]:
        if imported := self.imported(node):
            outside = frozenset(each for each in imported if isinstance(each, str))
            return outside.union(*(self._global_paths(each) for each in self.definers(node)))
        if isinstance(node, cst.Attribute):
            owners = self._paths(node.value)
            return frozenset(owner and f"{owner}.{node.attr.value}" for owner in owners)
        if not isinstance(node, cst.Name):
            return _UNKNOWN
        if bindings := self.bindings(node):
            key = bindings[0].scope, node.value
            if key not in self._resolved:
                self._resolved[key] = _UNKNOWN  # A circular alias resolves to this placeholder.
                self._resolved[key] = frozenset().union(*map(self._bound_paths, bindings))
            return self._resolved[key]
        top = self.scope(node).globals
        if self._foreign_stars[top] and node.value not in known_names.ASCEND_REEXPORTS:
            return _UNKNOWN
        return frozenset({self._star_names[top].get(node.value)})

    def _global_paths(self, binding: metadata.Assignment) -> frozenset[str | None]:
        if binding not in self._resolved:
            self._resolved[binding] = _UNKNOWN
            self._resolved[binding] = self._bound_paths(binding)
        return self._resolved[binding]

    def _bound_paths(self, binding: metadata.Assignment) -> frozenset[str | None]:
        node = binding.node
        if isinstance(node, cst.Import | cst.ImportFrom):
            return frozenset(path for name, path in imported_names(node) if name == binding.name)
        if isinstance(target := self.tree.parent(node), cst.AssignTarget):
            return self._paths(cst.ensure_type(self.tree.parent(target), cst.Assign).value)
        return _UNKNOWN

    def star_may_rebind(self, node: cst.BaseExpression) -> bool:
        # Only bare names are at risk: a star import that rebinds `tf` still gives TensorFlow.
        return isinstance(node, cst.Name) and any(
            isinstance(binding.scope, metadata.GlobalScope)
            and self.tree.span(binding.node) < self.tree.span(star)
            for star in self._foreign_stars[self.scope(node).globals]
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
            path = f"{module_of(node)}.{name}"
        else:
            path = name = name if alias.asname else name.partition(".")[0]
        bound.append((alias.evaluated_alias or name, path))
    return bound


def _known_names(star_module: str) -> dict[str, str]:
    """The names of interest that a star import gives; none if the module is not known."""
    loops = {
        rnn.name: f"{star_module}.{rnn.name}"
        for rnn in (*known_names.UNROLLED, *known_names.DYNAMIC)
        if known_names.without_compat(star_module) in rnn.modules
    }
    return loops or known_names.ascend_names(star_module)


def module_of(node: cst.ImportFrom) -> str:
    module = get_full_name_for_node(node.module) if node.module else None
    return "." * len(node.relative) + (module or "")
