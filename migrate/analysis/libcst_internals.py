"""Every use of libcst's private API and undocumented behaviour. Each is there for speed.

A test compares the results with those of libcst's public API. setup.cfg gives libcst an upper
bound for as long as this module exists.
"""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import libcst as cst
from libcst import metadata
from libcst._nodes.internal import CodegenState
from libcst.metadata.scope_provider import ScopeVisitor

_HOLDS_NO_NAME = re.compile(
    r".*whitespace.*|[lr](par|brace|bracket)|.*(comma|colon|lines.*)|dot|equal|operator|header|footer"
)


class Layout(CodegenState):
    """The `text` that libcst prints, and the span of each node in it, less surrounding whitespace.

    The public `Module.code` and `PositionProvider` print the tree once each, and count lines and
    columns. This prints it once and counts offsets, through the private hooks that they use:
    `CodegenState` and `CSTNode._codegen`.
    """

    def __init__(self, module: cst.Module) -> None:
        super().__init__(module.default_indent, module.default_newline)
        self.spans: dict[cst.CSTNode, tuple[int, int]] = {}
        self._offset = 0
        self._starts: list[int] = []
        self._marks: list[tuple[cst.CSTNode, int, cst.CSTNode | None, cst.CSTNode | None]] = []
        module._codegen(self)
        self.text = "".join(self.tokens)

    def add_indent_tokens(self) -> None:
        self.add_token("".join(self.indent_tokens))

    def add_token(self, value: str) -> None:
        self.tokens.append(value)
        self._offset += len(value)

    def before_codegen(self, node: cst.CSTNode) -> None:
        self._starts.append(self._offset)

    def after_codegen(self, node: cst.CSTNode) -> None:
        self.spans.setdefault(node, (self._starts.pop(), self._offset))

    def record_syntactic_position(
        self,
        node: cst.CSTNode,
        *,
        start_node: cst.CSTNode | None = None,
        end_node: cst.CSTNode | None = None,
    ) -> Any:
        self._marks.append((node, self._offset, start_node, end_node))
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        node, start, first, last = self._marks.pop()
        self.spans[node] = (
            self.spans[first][0] if first else start,
            self.spans[last][1] if last else self._offset,
        )


class Scopes(metadata.ScopeProvider):
    """Leaves out the matching of each read with each assignment, which takes quadratic time."""

    def visit_Module(self, node: cst.Module) -> None:
        node.visit(_ScopeVisitor(self))


class _ScopeVisitor(ScopeVisitor):
    def on_leave(self, original_node: cst.CSTNode) -> None:
        """Leaves out the count of assignments, which only that matching needs."""
        self.provider.set_metadata(original_node, self.scope)
        cst.CSTVisitor.on_leave(self, original_node)


class FastMetadataWrapper(metadata.MetadataWrapper):
    """Skips libcst's walk over the tree for metadata providers that visit only the root node.

    libcst makes that walk for every batch of providers, which would take most of a file's time.
    This relies on `resolve` running each batch through `visit_batched`, which is not documented.
    """

    def visit_batched(
        self,
        visitors: Iterable[cst.BatchableCSTVisitor],
        before_visit: Callable[[cst.CSTNode], None] | None = None,
        after_leave: Callable[[cst.CSTNode], None] | None = None,
    ) -> cst.CSTNode:
        visitors = list(visitors)
        wanted = {name for visitor in visitors for name in _visitor_methods(type(visitor))}
        if before_visit or after_leave or wanted - {"visit_Module"}:
            return super().visit_batched(visitors, before_visit, after_leave)
        with _visits_that_only_read():
            for visitor in visitors:
                with visitor.resolve(self):
                    visitor.visit_Module(self.module)
        return self.module


@functools.cache
def _visitor_methods(kind: type[cst.BatchableCSTVisitor]) -> frozenset[str]:
    return frozenset(kind().get_visitors())


@contextlib.contextmanager
def _visits_that_only_read() -> Iterator[None]:
    """Replaces `CSTNode.visit`, which rebuilds and validates each node, down to the whitespace."""
    usual = cst.CSTNode.visit
    cst.CSTNode.visit = _visit  # type: ignore[method-assign,assignment]
    try:
        yield
    finally:
        cst.CSTNode.visit = usual  # type: ignore[method-assign]


def _visit(node: cst.CSTNode, visitor: cst.CSTVisitor) -> cst.CSTNode:
    if visitor.on_visit(node):
        for field in _code_fields(type(node)):
            value = getattr(node, field)
            for item in value if type(value) in (list, tuple) else (value,):
                if _fields(type(item)) is not None:
                    _visit(item, visitor)
    visitor.on_leave(node)
    return node


def record_parents(node: cst.CSTNode, parents: dict[cst.CSTNode, cst.CSTNode]) -> None:
    """Adds the parent of every node below `node` to `parents`.

    libcst's visitors and `children` rebuild each node that they pass, which is slow. This reads
    the fields instead, and so relies on every node being a dataclass.
    """
    children = []
    for field in _fields(type(node)) or ():
        value = getattr(node, field)
        for item in value if type(value) in (list, tuple) else (value,):
            if _fields(type(item)) is not None:
                record_parents(item, parents)
                children.append(item)
    for child in children:
        parents[child] = node


def _hash_natively(kind: Any) -> None:
    """libcst hashes a node by its identity too, but in Python, which slows every table of nodes."""
    kind.__hash__ = object.__hash__
    for subclass in kind.__subclasses__():
        _hash_natively(subclass)


_hash_natively(cst.CSTNode)


def _field_names(kind: type) -> tuple[str, ...] | None:
    """The names of a node type's fields, or None if the type is not a node."""
    if not issubclass(kind, cst.CSTNode):
        return None
    return tuple(field.name for field in dataclasses.fields(kind))


_fields: Callable[[type], tuple[str, ...] | None] = functools.cache(_field_names)
_code_fields: Callable[[type], tuple[str, ...]] = functools.cache(
    lambda kind: tuple(f for f in _fields(kind) or () if not _HOLDS_NO_NAME.fullmatch(f))
)
