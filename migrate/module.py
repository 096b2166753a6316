"""Everything that a rule can ask about one file."""

from collections.abc import Iterator
from functools import cached_property

import libcst as cst

from . import api
from .findings import Edit, Finding
from .flow import Flow
from .hazards import find_hazard
from .names import Names
from .syntax import Tree


class Module:
    def __init__(self, text: str) -> None:
        self.tree = Tree(text)
        self.names = Names(self.tree)

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.tree, self.names)

    @cached_property
    def hazard(self) -> str | None:
        """Why a loop might compute something else than an unrolled call does in this file."""
        return find_hazard(self.tree, self.names, self.flow)

    def possible_calls(self, function: api.Function) -> Iterator[cst.Call]:
        return (call for call in self.tree.all(cst.Call) if self.names.may_be(call.func, function))

    def finding(
        self, node: cst.CSTNode, code: str, message: str, fix: tuple[Edit, ...] = ()
    ) -> Finding:
        return Finding(self.tree.line(node), self.tree.column(node), code, message, fix)
