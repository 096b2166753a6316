"""A file's syntax tree, with each node's parent and its position in the original text."""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import libcst as cst

from ..base.errors import Declined, FileError
from ..base.positions import NEWLINE, Lines
from ..sources.tokens import check_syntax
from .libcst_internals import FastMetadataWrapper, Layout, record_parents

Node = TypeVar("Node", bound=cst.CSTNode)

_NOT_LAYOUT = re.compile(r"[^\s\\]")


class Span(NamedTuple):
    start: int
    end: int


class Tree:
    def __init__(self, text: str) -> None:
        self.text = text
        self.wrapper = FastMetadataWrapper(_parse(text), unsafe_skip_copy=True)
        self.root = self.wrapper.module
        self._parents: dict[cst.CSTNode, cst.CSTNode] = {}
        record_parents(self.root, self._parents)
        layout = Layout(self.root)
        self._spans = layout.spans
        self._line_starts = Lines(text).starts

        # libcst's positions refer to the text that it would print, which can differ from the text
        # that it read: it drops the space in `except A :`. Only whitespace differs, so the n-th
        # other character is the same in both texts.
        self._original_offsets = None if layout.text == text else _align(layout.text, text)

        self._by_type: dict[type, list[cst.CSTNode]] = defaultdict(list)
        for node in self._parents:
            self._by_type[type(node)].append(node)

    def resolve(self, provider: Any) -> Mapping[cst.CSTNode, Any]:
        """What one of libcst's metadata providers says about each node."""
        return self.wrapper.resolve(provider)

    def all(self, kind: type[Node]) -> Sequence[Node]:
        return cast(Sequence[Node], self._by_type[kind])

    def within(self, outer: cst.CSTNode, kind: type[Node]) -> list[Node]:
        """The nodes of a kind below `outer`, in the order of the text.

        `libcst.matchers` could do this, but takes a third of a second to import.
        """
        return sorted((node for node in self.below(outer) if isinstance(node, kind)), key=self.span)

    def below(self, outer: cst.CSTNode) -> list[cst.CSTNode]:
        """Every node below `outer`, in no order."""
        below: dict[cst.CSTNode, cst.CSTNode] = {}
        record_parents(outer, below)
        return list(below)

    def parent(self, node: cst.CSTNode) -> cst.CSTNode:
        return self._parents[node]

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """Yields the nodes around `node`, innermost first."""
        while node in self._parents:
            node = self.parent(node)
            yield node

    def contains(self, outer: cst.CSTNode, node: cst.CSTNode) -> bool:
        return outer in self.ancestors(node)

    def statement(self, node: cst.CSTNode) -> cst.BaseStatement:
        """The innermost line or compound statement that holds `node`."""
        return next(n for n in self.ancestors(node) if isinstance(n, cst.BaseStatement))

    def span(self, node: cst.CSTNode) -> Span:
        """Where the node is in the original text, without any parentheses around it."""
        start, end = self._spans[node]
        if self._original_offsets is None:
            return Span(start, end)
        printed, original = self._original_offsets
        first, last = bisect.bisect_left(printed, start), bisect.bisect_left(printed, end) - 1
        return Span(original[first], original[last] + 1)

    def code(self, node: cst.CSTNode) -> str:
        return self.text[slice(*self.span(node))]

    def lines(self, node: cst.CSTNode) -> Span:
        """The whole lines that the node is on, with the last one's line end."""
        start, end = self.span(node)
        line_end = NEWLINE.search(self.text, end)
        return Span(
            self._line_starts[self._line_at(start) - 1],
            line_end.end() if line_end else len(self.text),
        )

    def line(self, node: cst.CSTNode) -> int:
        return self._line_at(self.span(node).start)

    def place(self, node: cst.CSTNode) -> str:
        """Where a message says that the node is."""
        return f"line {self.line(node)}"

    def column(self, node: cst.CSTNode) -> int:
        """The node's column, counted from 1 as editors do."""
        return self.span(node).start - self.lines(node).start + 1

    def newline(self, node: cst.CSTNode) -> str:
        """The newline sequence at the node. A file may mix several kinds."""
        line_end = NEWLINE.search(self.text, self.span(node).end)
        return line_end.group() if line_end else self.root.default_newline

    def _line_at(self, offset: int) -> int:
        return bisect.bisect_right(self._line_starts, offset)


def bind_arguments(call: cst.Call, parameters: Sequence[str]) -> dict[str, cst.Arg]:
    """Matches a call's arguments to the parameters, as Python would."""
    bound = {}
    for position, argument in enumerate(call.args):
        if argument.star:
            raise Declined(f"`{argument.star}` hides which arguments are passed")
        if argument.keyword:
            name = argument.keyword.value
        else:
            name = parameters[position] if position < len(parameters) else ""
        if name not in parameters or name in bound:
            raise Declined(f"the arguments do not fit ({', '.join(parameters)})")
        bound[name] = argument
    return bound


def _parse(text: str) -> cst.Module:
    check_syntax(text)  # Python's own parser goes first, because its messages are familiar.
    try:
        return cst.parse_module(text)
    except cst.ParserSyntaxError as error:
        raise FileError(f"cannot parse line {error.raw_line}: {error.message}") from error
    except ValueError as error:
        raise FileError(f"cannot parse: {error}") from error


def _align(printed: str, original: str) -> tuple[list[int], list[int]]:
    """The offsets, in each text, of the characters other than whitespace and backslashes."""
    if _NOT_LAYOUT.findall(printed) != _NOT_LAYOUT.findall(original):
        raise FileError("cannot parse: libcst loses part of this file")
    return (
        [match.start() for match in _NOT_LAYOUT.finditer(printed)],
        [match.start() for match in _NOT_LAYOUT.finditer(original)],
    )
