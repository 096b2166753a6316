"""A module's summary: what each of its top-level statements defines, and which names it needs.

It uses Python's `ast`, which is some thirty times faster than libcst. Only the statements that turn
out to matter to a loop are then given to libcst, as an excerpt.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..base import known_names
from ..base.positions import Lines
from ..sources import tokens
from . import libraries
from .import_graph import Parts, module_named

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_TENSORFLOWS_CELLS = frozenset(
    {
        *("RNNCell", "LayerRNNCell", "MultiRNNCell", "LSTMStateTuple"),
        *("BasicRNNCell", "GRUCell", "BasicLSTMCell", "LSTMCell"),
        *("DropoutWrapper", "ResidualWrapper", "DeviceWrapper"),
    }
)


@dataclass(eq=False)
class Statement:
    """A top-level statement. A name is a tuple of its parts, such as `("cells", "make")`."""

    node: ast.stmt
    reads: set[Parts] = field(default_factory=set)
    passes: set[Parts] = field(default_factory=set)
    """The names that it reads other than to call them."""
    shapes: set[str] = field(default_factory=set)
    """The globals that it binds, or whose contents it may change."""
    assigns: set[Parts] = field(default_factory=set)
    """The attributes that it assigns."""
    decorators: set[Parts] = field(default_factory=set)
    docstrings: list[ast.stmt] = field(default_factory=list)

    @property
    def is_for_scripts(self) -> bool:
        match self.node:
            case ast.If(test=ast.Compare(left=ast.Name("__name__"), ops=[ast.Eq()]), orelse=[]):
                return True
        return False

    @property
    def runs_on_import(self) -> bool:
        return not (self.is_for_scripts or isinstance(self.node, _Definition))


class Summary:
    def __init__(self, path: str, code: str) -> None:
        """Raises FileError if the code does not parse."""
        self._path, self._code = path, code
        self.imports: dict[str, list[tuple[Parts, str | None]]] = defaultdict(list)
        """For each imported name, in any scope, its module and the member taken from that."""
        self.stars: list[Parts] = []
        self.defined: set[str] = set()
        """The globals that are bound other than by an import."""
        self.statements = [self._read(node) for node in tokens.parse(code).body]
        self.shaping: dict[str, list[Statement]] = defaultdict(list)
        for statement in self.statements:
            for name in () if statement.is_for_scripts else statement.shapes:
                if name in self.defined or statement.runs_on_import:
                    self.shaping[name].append(statement)

    def is_tensorflows(self, name: str) -> bool:
        """Whether the global is a copy of one of TensorFlow's loops, or of a cell in its source."""
        is_cell_source = "RNNCell" in self.defined and "tensorflow.python." in self._code
        return name in (_TENSORFLOWS_CELLS if is_cell_source else ()) or any(
            name in known_names.COPIED_LOOPS and isinstance(statement.node, ast.FunctionDef)
            for statement in self.shaping.get(name, ())
        )

    def is_variable(self, name: str) -> bool:
        nodes = (statement.node for statement in self.shaping.get(name, ()))
        return any(isinstance(node, ast.Assign | ast.AnnAssign) for node in nodes)

    def is_table(self, name: str) -> bool:
        """Whether the global starts as an empty or literal container, which others may fill."""
        for statement in self.shaping.get(name, ()):
            match statement.node:
                case ast.Assign(value=ast.Dict() | ast.List() | ast.Call(args=[], keywords=[])):
                    return True
        return False

    def excerpt(self, statements: Iterable[Statement]) -> tuple[str, tuple[int, ...]]:
        """The statements and star imports without docstrings, and the number of each line."""
        stars = (s for s in self.statements if "*" in s.shapes)
        numbers: set[int] = set()
        for statement in (*stars, *statements):
            prose = {number for each in statement.docstrings for number in lines_of(each)}
            numbers |= set(lines_of(statement.node)) - prose
        starts, kept = [*Lines(self._code).starts, len(self._code)], tuple(sorted(numbers))
        lines = (self._code[starts[number - 1] : starts[number]] for number in kept)
        return "".join(line.rstrip("\r\n") + "\n" for line in lines), kept

    def _read(self, top: ast.stmt) -> Statement:
        statement = Statement(top)
        pending: list[tuple[ast.AST, bool]] = [(top, True)]
        while pending:
            node, is_global = pending.pop()
            bound: list[str] = []
            if isinstance(node, ast.Name | ast.Attribute) and (name := _dotted(node)):
                if isinstance(node.ctx, ast.Load) or len(name) > 1:
                    statement.reads.add(name)
                    statement.passes.add(name)
                if not isinstance(node.ctx, ast.Load):
                    statement.assigns.update([name] if len(name) > 1 else ())
                    statement.shapes.update(name[:1] if is_global or len(name) > 1 else ())
                    self.defined.update(name if is_global and len(name) == 1 else ())
                continue
            children = list(ast.iter_child_nodes(node))
            if isinstance(node, ast.Call) and (name := _dotted(node.func)):
                statement.reads.add(name)
                children.remove(node.func)
                if len(name) > 1 and (is_global or name[-1] in libraries.MUTATING_METHODS):
                    statement.shapes.add(name[0])
            elif isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
                statement.shapes.update(_dotted(node.value)[:1])
            elif isinstance(node, ast.Global):
                bound = node.names
            elif isinstance(node, _Definition):
                bound, is_global = [node.name] if is_global else [], False
                marks = (getattr(each, "func", each) for each in node.decorator_list)
                statement.decorators.update(map(_dotted, marks))
                statement.docstrings += node.body[:1] if _can_lose_docstring(node) else []
            elif isinstance(node, ast.Import | ast.ImportFrom):
                names = self._read_import(node)
                statement.shapes.update(names if is_global else ())
            statement.shapes.update(bound)
            self.defined.update(bound)
            pending += [(child, is_global) for child in children]
        return statement

    def _read_import(self, node: ast.Import | ast.ImportFrom) -> list[str]:
        names = []
        for alias in node.names:
            parts = tuple(alias.name.split("."))
            names.append(alias.asname or parts[0])
            if isinstance(node, ast.Import):
                self.imports[names[-1]].append((parts if alias.asname else parts[:1], None))
            elif module := module_named(self._path, node.level, node.module):
                if alias.name == "*":
                    self.stars.append(module)
                else:
                    self.imports[names[-1]].append((module, alias.name))
        return names


def lines_of(statement: ast.stmt) -> range:
    decorators = statement.decorator_list if isinstance(statement, _Definition) else []
    first = decorators[0].lineno if decorators else statement.lineno
    return range(first, (statement.end_lineno or first) + 1)


def without_functions(code: str, names: frozenset[str]) -> tuple[str, set[int]]:
    """The code without these top-level functions, and the numbers of the lines that they took."""
    functions = (n for n in tokens.parse(code).body if isinstance(n, ast.FunctionDef))
    gone = {line for each in functions if each.name in names for line in lines_of(each)}
    starts = [*Lines(code).starts, len(code)]
    kept = (code[starts[n - 1] : starts[n]] for n in range(1, len(starts)) if n not in gone)
    return "".join(kept), gone


def _dotted(node: ast.AST) -> Parts:
    parts: list[str] = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return (node.id, *reversed(parts)) if isinstance(node, ast.Name) else ()


def _can_lose_docstring(node: _Definition) -> bool:
    match node.body:
        case [ast.Expr(ast.Constant(str())) as text, following, *_]:
            return lines_of(text)[-1] < following.lineno and text.col_offset == following.col_offset
    return False
