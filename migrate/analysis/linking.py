"""Joins a file with excerpts of its relatives, so that the analyses see one program."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import libcst as cst
from libcst import metadata
from libcst.helpers import get_full_name_for_node

from ..base.errors import FileError
from ..base.project_facts import Excerpt, Global, Links, Relatives
from .names import Names
from .syntax import Span, Tree

_Import = cst.Import | cst.ImportFrom


class Forest(Tree):
    """Several trees as one. Its text is theirs in a row, so the first keeps its offsets."""

    def __init__(self, own: Tree, excerpts: tuple[Excerpt, ...]) -> None:
        self.excerpts = {tree: each for each in excerpts if (tree := _parse(each.path, each.text))}
        self._trees = [own, *self.excerpts]
        self.root, self.text = own.root, "".join(tree.text + "\n" for tree in self._trees)
        sizes = (len(tree.text) + 1 for tree in self._trees)
        self._starts = dict(zip(self._trees, itertools.accumulate(sizes, initial=0), strict=False))
        self._homes: dict[cst.CSTNode, Tree] = {}
        self._parents, self._by_type = {}, defaultdict(list)
        for tree in self._trees:
            self._homes |= dict.fromkeys((tree.root, *tree._parents), tree)
            self._parents |= tree._parents
            for kind, nodes in tree._by_type.items():
                self._by_type[kind] += nodes

    def resolve(self, provider: Any) -> Mapping[cst.CSTNode, Any]:
        return {node: fact for tree in self._trees for node, fact in tree.resolve(provider).items()}

    def span(self, node: cst.CSTNode) -> Span:
        return self._shifted(node, self._homes[node].span(node))

    def lines(self, node: cst.CSTNode) -> Span:
        return self._shifted(node, self._homes[node].lines(node))

    def line(self, node: cst.CSTNode) -> int:
        tree = self._homes[node]
        excerpt = self.excerpts.get(tree)
        return excerpt.lines[tree.line(node) - 1] if excerpt else tree.line(node)

    def place(self, node: cst.CSTNode) -> str:
        if (excerpt := self.excerpts.get(self._homes[node])) is None:
            return super().place(node)
        is_notebook = excerpt.path.lower().endswith(".ipynb")
        return excerpt.name if is_notebook else f"{excerpt.name}:{self.line(node)}"

    def _shifted(self, node: cst.CSTNode, span: Span) -> Span:
        start = self._starts[self._homes[node]]
        return Span(start + span.start, start + span.end)


@lru_cache(maxsize=64)  # A file's second pass needs the same trees again.
def _parse(_path: str, text: str) -> Tree | None:
    try:
        return Tree(text)
    except FileError:
        return None


class LinkedNames(Names):
    """Resolves an imported name to its definition in another tree of the forest."""

    def __init__(self, forest: Forest, relatives: Relatives) -> None:
        super().__init__(forest)
        self._globals = {relatives.path: self.scope(forest.root)}
        self._tables: dict[metadata.Scope, Links] = {self.scope(forest.root): relatives.links}
        for tree, excerpt in forest.excerpts.items():
            self._globals[excerpt.path] = self.scope(tree.root)
            self._tables[self.scope(tree.root)] = excerpt.links
        self._links: dict[cst.BaseExpression, list[metadata.Assignment | str]] = {}

    def imported(self, node: cst.BaseExpression) -> list[metadata.Assignment | str]:
        if node not in self._links:
            self._links[node] = [each for link in self._look_up(node) for each in self._load(link)]
        return self._links[node]

    def _look_up(self, node: cst.BaseExpression) -> tuple[Global | str, ...]:
        root = node
        while isinstance(root, cst.Attribute):
            root = root.value
        if not isinstance(root, cst.Name):
            return ()
        top = self.scope(root).globals
        links = self._tables[top].get(get_full_name_for_node(node) or "", ())
        bindings = self.bindings(root) if links else []
        is_local = bindings and all(
            each.scope is not top and not isinstance(each.node, _Import) for each in bindings
        )
        return () if is_local else links

    def _load(self, link: Global | str) -> list[metadata.Assignment | str]:
        if isinstance(link, str):
            return [link]
        scope = self._globals.get(link.file)
        found = scope.assignments[link.name] if scope else ()
        bindings = [
            each
            for each in found
            if isinstance(each, metadata.Assignment) and not isinstance(each.node, _Import)
        ]
        return [*sorted(bindings, key=lambda b: self.tree.span(b.node))] or [f"unread.{link.name}"]
