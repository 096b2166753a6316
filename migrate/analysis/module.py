"""Everything that a rule can ask about one file."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar, cast

import libcst as cst

from ..base import known_names
from ..base.findings import Edit, Finding
from ..base.options import Options
from ..base.project_facts import ALONE, ProjectFacts
from .flow import Flow
from .linking import Forest, LinkedNames
from .names import Names
from .syntax import Tree
from .value_graph import ValueGraph

Result = TypeVar("Result")

_DEFAULTS = Options()


class Module:
    """A Python file, or a notebook's code cells joined, with the offsets at which they start."""

    def __init__(
        self,
        code: str | Names,
        options: Options = _DEFAULTS,
        cell_starts: Sequence[int] = (),
        facts: ProjectFacts = ALONE,
    ) -> None:
        self.names = Names(Tree(code)) if isinstance(code, str) else code
        self.tree = self.names.tree
        self.options = options
        self.cell_starts = cell_starts
        self.facts = facts
        self.planned: list[Edit] = []
        """The fixes of the rules that have run so far."""
        self._answers: dict[Hashable, object] = {}

    @cached_property
    def program(self) -> "Module":
        """The file together with the code of other files that bears on its loops.

        The file's own nodes and offsets are the same there.
        """
        relatives = self.facts.relatives
        is_linked = isinstance(self.names, LinkedNames)
        if is_linked or relatives is None or not (relatives.excerpts or relatives.links):
            return self
        names = LinkedNames(Forest(self.tree, relatives.excerpts), relatives)
        return Module(names, self.options, self.cell_starts, self.facts)

    @property
    def unread_relatives(self) -> list[str]:
        """The names of the files that `program` lacks because they do not parse."""
        relatives, tree = self.facts.relatives, self.program.tree
        if relatives is None:
            return []
        read = {each.path for each in tree.excerpts.values()} if isinstance(tree, Forest) else ()
        return [*relatives.unreadable, *(e.name for e in relatives.excerpts if e.path not in read)]

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.tree, self.names, self.cell_starts)

    @cached_property
    def value_graph(self) -> ValueGraph:
        return ValueGraph(self.tree, self.names, self.flow, self.facts.relatives is not None)

    def cached(self, question: Callable[..., Result], *arguments: Hashable) -> Result:
        """Calls `question(self, *arguments)` once and caches it, to avoid rescanning the file."""
        key = question, arguments
        if key not in self._answers:
            self._answers[key] = question(self, *arguments)
        return cast(Result, self._answers[key])

    def possible_calls(self, function: known_names.KnownFunction) -> Iterator[cst.Call]:
        return (call for call in self.tree.all(cst.Call) if self.names.may_be(call.func, function))

    def is_name_in_a_magic(self, node: cst.CSTNode) -> bool:
        """Whether the node is in the tuple of names that `sources.magics` masks a magic with."""
        if not (self.cell_starts and isinstance(node, cst.Name)):
            return False
        element = self.tree.parent(node)
        match self.tree.parent(element):
            case cst.Tuple(lpar=[], elements=[*_, cst.Element(comma=cst.Comma())]):
                return True
        return False

    def finding(
        self,
        node: cst.CSTNode,
        code: str,
        message: str,
        fix: tuple[Edit, ...] = (),
        *,
        unsafe: bool = False,
        notes: tuple[str, ...] = (),
        needs: tuple[str, ...] = (),
    ) -> Finding:
        line, column = self.tree.line(node), self.tree.column(node)
        return Finding(line, column, code, message, fix, unsafe=unsafe, notes=notes, needs=needs)
