"""Reaching definitions: which assignment each read of a variable sees.

The analysis is conservative. Where it cannot be sure, it answers None or "unknown".
"""

import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import libcst as cst
from libcst import metadata

from .names import Names
from .syntax import Tree

_LOOPS = (cst.For, cst.While)
_BINDERS = (cst.ImportAlias, cst.AsName, cst.MatchAs, cst.MatchStar, cst.MatchMapping)
_REFLECTION = frozenset({"eval", "exec", "globals", "locals", "vars"})


@dataclass
class _Variable:
    reads: list[cst.Name] = field(default_factory=list)
    writes: list[cst.Name] = field(default_factory=list)
    """The writes, in the order in which they take effect."""
    write_offsets: list[int] = field(default_factory=list)
    read_elsewhere: bool = False
    written_elsewhere: bool = False
    """"Elsewhere" means in another scope, whose code may run at any time."""
    is_out_of_order: bool = False
    """With `:=`, a write may run before a read that stands to its left."""
    cells: set[int] = field(default_factory=set)
    by_origin: dict[cst.Name | None, list[cst.Name]] | None = None
    """The reads in source order, grouped by the write that each is sure to see, or by None."""


class Flow:
    def __init__(self, tree: Tree, names: Names, cell_starts: Sequence[int] = ()) -> None:
        self._tree = tree
        self._cell_starts = cell_starts
        self._reads: dict[str, list[cst.Name]] = defaultdict(list)
        jumps = [*tree.all(cst.Break), *tree.all(cst.Continue)]
        self._jumps = sorted(tree.span(jump).start for jump in jumps)
        self._names = names
        self._variables: dict[tuple[metadata.Scope | None, str], _Variable] = defaultdict(_Variable)
        self._occurrences: dict[str, list[cst.Name]] = defaultdict(list)
        self._reflective_scopes = {
            names.scope(call) for call in tree.all(cst.Call) if _reads_variables_by_name(call)
        }
        self._contexts = tree.resolve(metadata.ExpressionContextProvider)
        for name in tree.all(cst.Name):
            self._record(name, self._contexts.get(name))
        for variable in self._variables.values():
            variable.writes.sort(key=self._takes_effect)
            variable.write_offsets = [self._takes_effect(write) for write in variable.writes]

    def occurrences(self, spelling: str) -> list[cst.Name]:
        """Every read and write of a variable with that name, in any scope."""
        return self._occurrences[spelling]

    def reads(self, spelling: str) -> list[cst.Name]:
        """Every read of a variable with that name, in any scope."""
        return self._reads[spelling]

    def is_reflected(self, node: cst.CSTNode) -> bool:
        """Whether the node's scope reads variables by name, as with `locals()`."""
        return self._names.scope(node) in self._reflective_scopes

    def is_attribute(self, target: cst.CSTNode) -> bool:
        """Whether an assignment at this place makes an attribute of a class."""
        return isinstance(self._names.scope(target), metadata.ClassScope)

    def is_local(self, node: cst.CSTNode) -> bool:
        return isinstance(self._names.scope(node), metadata.FunctionScope)

    def is_written(self, node: cst.BaseExpression) -> bool:
        """Whether the attribute or subscript is assigned to or deleted."""
        return self._contexts.get(node) is not metadata.ExpressionContext.LOAD

    def is_exported(self, target: cst.Name) -> bool:
        """Whether another module could read this assignment's value as a public global."""
        return (
            isinstance(self._owner(target), metadata.GlobalScope)
            and not target.value.startswith("_")
            and not self._is_always_overwritten(self._variable(target), target)
        )

    def writes_reaching(self, read: cst.Name) -> tuple[cst.Name | None, cst.Name | None] | None:
        """The last write above the read, and the last in the loops around it, if there is one.

        The read sees the first, or a write up to either that `may_last`. The answer is None if it
        may see any write.
        """
        variable, scope = self._variable(read), self._names.scope(read)
        if (
            variable.written_elsewhere
            or variable.is_out_of_order
            or variable.cells
            or self._owner(read) is not scope
            or not isinstance(scope, metadata.FunctionScope | metadata.GlobalScope)
        ):
            return None
        loops = [node for node in self._tree.ancestors(read) if isinstance(node, _LOOPS)]
        count = self._writes_until(variable, self._tree.span(loops[-1]).end) if loops else 0
        return self.last_write(read), variable.writes[count - 1] if count else None

    def writes_in_order(self) -> Iterator[list[cst.Name]]:
        """For each variable, its writes."""
        return (variable.writes for variable in list(self._variables.values()))

    def may_last(self, write: cst.Name) -> bool:
        """Whether code below the variable's next write may still see this one."""
        return not self._is_always_overwritten(self._variable(write), write)

    def last_write(self, read: cst.Name) -> cst.Name | None:
        """The nearest write above `read` in the text. The read may see a different one."""
        variable = self._variable(read)
        earlier = self._writes_until(variable, self._tree.span(read).start)
        return variable.writes[earlier - 1] if earlier else None

    def constant(self, node: cst.BaseExpression) -> cst.BaseExpression:
        """Like `value`, but also follows a name that is bound once, in any scope."""
        if isinstance(node, cst.Name) and len(writes := self._variable(node).writes) == 1:
            assignment = self.assignment(writes[0])
            if assignment and assignment.targets[0].target is writes[0]:
                return assignment.value
        return self.value(node)

    def assignment(self, target: cst.Name) -> cst.Assign | None:
        """The statement `target = ...` or `a, target = ...`, if it is alone on its line."""
        node = self._tree.parent(target)
        if isinstance(node, cst.Element):
            node = self._tree.parent(self._tree.parent(node))
        if isinstance(node, cst.AssignTarget):
            match self._tree.statement(node):
                case cst.SimpleStatementLine(body=[cst.Assign(targets=[_]) as assignment]):
                    return assignment
        return None

    def origin(self, read: cst.Name) -> cst.Name | None:
        """The target of the one assignment whose value `read` is sure to see."""
        variable = self._variable(read)
        if variable.written_elsewhere or self._owner(read) is not self._names.scope(read):
            return None
        write = self.last_write(read)
        if write is None or self._cell(write) != self._cell(read):
            return None
        if self.assignment(write) and self._tree.contains(self._block(write), read):
            return None if self._is_written_between(variable, write, read) else write
        return None

    def value(self, node: cst.BaseExpression) -> cst.BaseExpression:
        """The expression that was assigned to `node`, if that is known; else `node` itself."""
        target = self.origin(node) if isinstance(node, cst.Name) else None
        assignment = self.assignment(target) if target else None
        return assignment.value if assignment and assignment.targets[0].target is target else node

    def readers(self, target: cst.Name) -> list[cst.Name] | None:
        """All reads of the value assigned to `target`.

        Returns None if the reads cannot all be found, or if one of them may also see another value.
        """
        variable = self._variable(target)
        if (
            variable.read_elsewhere
            or variable.written_elsewhere
            or len(variable.cells) > 1
            or self.is_attribute(target)
            or self.is_reflected(target)
        ):
            return None

        if variable.by_origin is None:
            variable.by_origin = defaultdict(list)
            for read in sorted(variable.reads, key=self._tree.span):
                variable.by_origin[self.origin(read)].append(read)
        if unsure := variable.by_origin[None]:
            repeats = any(isinstance(node, _LOOPS) for node in self._tree.ancestors(target))
            # A notebook cell can be run again, and then sees the values from its last run.
            repeats |= bool(variable.cells)
            comes_later = repeats or self._tree.span(unsure[-1]).start > self._takes_effect(target)
            if comes_later and not self._is_always_overwritten(variable, target):
                return None
        return variable.by_origin[target]

    def keeps_its_value(self, name: cst.Name, until: cst.CSTNode) -> bool:
        """Whether nothing rebinds `name` after its own statement and before `until`."""
        variable = self._variable(name)
        return not (variable.written_elsewhere or self._is_written_between(variable, name, until))

    def _record(self, name: cst.Name, context: metadata.ExpressionContext | None) -> None:
        parent = self._tree.parent(name)
        match parent:
            case cst.Attribute(attr=label) | cst.Arg(keyword=label) if label is name:
                return
        # The `rnn` in `from rnn import cell` is not a variable.
        whole = self._dotted(name)
        if isinstance(self._tree.parent(whole), cst.ImportFrom):
            return
        if isinstance(alias := self._tree.parent(whole), cst.ImportAlias) and alias.asname:
            return
        self._occurrences[name.value].append(name)
        stores = context is metadata.ExpressionContext.STORE
        writes = stores or context is metadata.ExpressionContext.DEL or isinstance(parent, _BINDERS)
        variable = self._variable(name)
        elsewhere = self._owner(name) is not self._names.scope(name)
        if self._cell_starts and isinstance(self._owner(name), metadata.GlobalScope):
            variable.cells.add(self._cell(name))
        if writes:
            variable.writes.append(name)
            variable.written_elsewhere |= elsewhere
            variable.is_out_of_order |= isinstance(parent, cst.NamedExpr)
        if not stores or isinstance(parent, cst.AugAssign):
            variable.reads.append(name)
            variable.read_elsewhere |= elsewhere
            if not isinstance(self._tree.parent(whole), _BINDERS):
                self._reads[name.value].append(name)

    def _dotted(self, node: cst.CSTNode) -> cst.CSTNode:
        while isinstance(parent := self._tree.parent(node), cst.Attribute):
            node = parent
        return node

    def _cell(self, node: cst.CSTNode) -> int:
        return bisect.bisect_right(self._cell_starts, self._tree.span(node).start)

    def _owner(self, name: cst.Name) -> metadata.Scope | None:
        bindings = self._names.bindings(name)
        return bindings[0].scope if bindings else None

    def _variable(self, name: cst.Name) -> _Variable:
        return self._variables[self._owner(name), name.value]

    def _takes_effect(self, write: cst.Name) -> int:
        # In `x = f(x)`, the target is written first but assigned last.
        return self._tree.span(self.assignment(write) or write).end

    def _writes_until(self, variable: _Variable, offset: int) -> int:
        return bisect.bisect_right(variable.write_offsets, offset)

    def _block(self, node: cst.CSTNode) -> cst.CSTNode:
        """The outermost block in which all later statements run only after the node's has run."""
        block = self._tree.parent(self._tree.statement(node))
        while isinstance(next(self._tree.ancestors(block), None), cst.With):
            block = self._tree.parent(self._tree.parent(block))
        return block

    def _is_written_between(
        self, variable: _Variable, first: cst.CSTNode, second: cst.CSTNode
    ) -> bool:
        start = self._tree.span(self._tree.statement(first)).end
        end = self._tree.span(second).start
        for node in self._tree.ancestors(second):
            # A write anywhere in a loop's body comes before the next iteration's read.
            if isinstance(node, _LOOPS) and not self._tree.contains(node, first):
                end = self._tree.span(node).end
        return self._writes_until(variable, end) > self._writes_until(variable, start)

    def _is_always_overwritten(self, variable: _Variable, target: cst.Name) -> bool:
        """Whether every path out of the target's block assigns the variable again."""
        assigned = self._takes_effect(target)
        index = self._writes_until(variable, assigned)
        if index == len(variable.writes) or not self.assignment(variable.writes[index]):
            return False
        following = variable.writes[index]
        replaced = self._takes_effect(following)
        return (
            self._block(following) is self._block(target)
            and bisect.bisect(self._jumps, assigned) == bisect.bisect(self._jumps, replaced)
            and not any(isinstance(n, cst.Try | cst.TryStar) for n in self._tree.ancestors(target))
        )


def _reads_variables_by_name(call: cst.Call) -> bool:
    match call:
        case cst.Call(func=cst.Name("vars"), args=[_]):
            return False
        case cst.Call(func=cst.Name(name)):
            return name in _REFLECTION
    return False
