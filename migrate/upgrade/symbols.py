"""Finds a file's imports of TensorFlow and Keras, their aliases, and every use of each."""

import ast
import builtins
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..base import new_homes
from ..base.api_names import is_below, listed

Import = ast.Import | ast.ImportFrom

_PACKAGES = ("tensorflow", "tensorflow_estimator", "keras", "tf_keras", "tf_slim", "tfnpu")
_ROOTS = (new_homes.V1, "tensorflow")
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_CONTRIB_AS_TEXT = re.compile(r"(tf|tensorflow)\.contrib\b\S*")
_NOT_NODES = frozenset({"ctx", "op", "ops", "type_comment", "attr", "arg", "name", "names"})


@dataclass(eq=False)
class Scope:
    parent: "Scope | None" = None
    is_class: bool = False
    bindings: "dict[str, list[Binding]]" = field(default_factory=dict)
    outer_names: set[str] = field(default_factory=set)
    """The names that it declares `global`."""


class Place(NamedTuple):
    statement: ast.stmt
    block: list[ast.stmt]
    top: ast.stmt
    """The top-level statement that holds this one."""
    scope: Scope
    is_guarded: bool
    """Whether the code copes with a missing name here, by `try` or by a test of the version."""


@dataclass(eq=False)
class Binding:
    name: str
    place: Place
    path: str | None = None
    """What the name stands for here, or None if that is nothing of TensorFlow's."""
    alias: ast.alias | None = None
    value: "Use | None" = None
    """The right side, if this is an assignment such as `rnn = tf.contrib.rnn`."""
    is_borrowed: bool = False
    """Whether it is a `tf` that comes from another file, and is assumed to be TensorFlow."""
    has_hidden_uses: bool = False
    uses: "list[Use]" = field(default_factory=list)


@dataclass(eq=False)
class Use:
    """A dotted name, such as `tf.nn.relu`."""

    nodes: list[Any]
    """The `Name`, and then each `Attribute` around it."""
    place: Place
    call: ast.Call | None = None
    binding: Binding | None = None
    path: str = ""
    defines: Binding | None = None

    @property
    def rest(self) -> str:
        """The attributes after the first name, each with its dot."""
        return "".join(f".{node.attr}" for node in self.nodes[1:])

    @property
    def origin(self) -> Place:
        """The import that the name comes from, through any aliases."""
        assert self.binding
        return self.binding.value.origin if self.binding.value else self.binding.place


class Symbols:
    """The names of one file. Its lists are in the order of the text.

    Attributes:
        imports: Every import statement, of any module.
        bindings: Those that stand for something of TensorFlow's. A star import is named `*`.
        uses: The uses of those.
        methods: The names of all the methods that the file calls with no argument.
        indirect: Where it reaches `tf.contrib` through a string or another module's `tf`.
        unbound: The names that it reads, and that neither it nor Python defines.
    """

    def __init__(self, tree: ast.Module) -> None:
        self.tree = tree
        self.top = Scope()
        self.imports: list[Place] = []
        self.indirect: list[tuple[ast.expr, Place]] = []
        self.methods: set[str] = set()
        self.by_name: dict[str, list[Binding]] = defaultdict(list)
        self._reads: dict[str, list[Use]] = defaultdict(list)
        self._followed: set[Use] = set()
        self._block(tree.body, None, self.top, False)

        self.unbound: set[str] = set()
        self._bind_what_stars_give()
        self.uses = [use for use in self._candidates() if self._follow(use)]
        self.uses.sort(key=lambda use: (use.nodes[0].lineno, use.nodes[0].col_offset))
        self.bindings = [b for group in self.by_name.values() for b in group if b.path]
        self.bindings.sort(key=lambda binding: binding.place.statement.lineno)

    def is_read(self, name: str) -> bool:
        return name in self._reads

    def _block(self, block: list[ast.stmt], top: Any, scope: Scope, is_guarded: bool) -> None:
        for statement in block:
            self._statement(statement, Place(statement, block, top or statement, scope, is_guarded))

    def _statement(self, node: Any, place: Place) -> None:
        scope, is_guarded = place.scope, place.is_guarded
        match node:
            case ast.Import() | ast.ImportFrom():
                return self._import(node, place)
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Name() | ast.Attribute()):
                binding = self._bind(name, place)
                if value := self._dotted(node.value, place):
                    binding.value, value.defines = value, binding
                    binding.has_hidden_uses = scope.is_class
                return None
            case ast.Global():
                scope.outer_names.update(node.names)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._bind(node.name, place)
                scope = Scope(scope, isinstance(node, ast.ClassDef))
            case ast.Try():
                is_guarded |= any(map(_catches_missing_names, node.handlers))
            case ast.If():
                is_guarded |= _tests_the_version(node.test)
        for name, value in ast.iter_fields(node):
            if name in ("body", "orelse", "finalbody"):
                self._block(value, place.top, scope, is_guarded)
            elif name in ("handlers", "cases"):
                for clause in value:
                    self._statement(clause, place._replace(is_guarded=is_guarded))
            elif name == "args":
                self._parameters(value, place, place._replace(scope=scope))
            elif name not in _NOT_NODES:
                self._expression(value, place)
        return None

    def _expression(self, root: Any, place: Place) -> None:
        pending = [root]
        while pending:
            node = pending.pop()
            kind = type(node)
            if kind is list:
                pending += node
            elif kind is ast.Name and type(node.ctx) is not ast.Load:
                self._bind(node.id, place)
            elif kind is ast.Name or kind is ast.Attribute:
                self._dotted(node, place)
            elif kind is ast.Call:
                pending += node.args + node.keywords
                if use := self._dotted(node.func, place):
                    use.call = node
                if type(node.func) is ast.Attribute and not node.args:
                    self.methods.add(node.func.attr)
                match node:
                    case ast.Call(ast.Name("getattr"), [ast.Name("tf"), ast.Constant("contrib")]):
                        self.indirect.append((node, place))
            elif kind is ast.Constant:
                if type(node.value) is str and _CONTRIB_AS_TEXT.fullmatch(node.value):
                    self.indirect.append((node, place))
            elif kind is ast.Lambda:
                inner = place._replace(scope=Scope(place.scope))
                self._parameters(node.args, place, inner)
                self._expression(node.body, inner)
            elif kind in _COMPREHENSIONS:
                first, *others = node.generators
                pending.append(first.iter)
                parts = [value for name, value in ast.iter_fields(node) if name != "generators"]
                inner = place._replace(scope=Scope(place.scope))
                self._expression([first.target, first.ifs, others, parts], inner)
            elif isinstance(node, ast.AST):
                pending += [getattr(node, name) for name in kind._fields if name not in _NOT_NODES]

    def _dotted(self, node: Any, place: Place) -> Use | None:
        nodes = [node]
        while type(node) is ast.Attribute:
            if node.attr == "contrib" and getattr(node.value, "attr", "") == "tf":
                self.indirect.append((node, place))
            node = node.value
            nodes.append(node)
        if type(node) is not ast.Name:
            self._expression(node, place)
            return None
        use = Use(nodes[::-1], place)
        self._reads[node.id].append(use)
        return use

    def _parameters(self, node: ast.arguments, outer: Place, inner: Place) -> None:
        self._expression([node.defaults, node.kw_defaults], outer)
        for parameter in (*node.posonlyargs, *node.args, *node.kwonlyargs, node.vararg, node.kwarg):
            if parameter:
                self._bind(parameter.arg, inner)
                self._expression(parameter.annotation, outer)

    def _import(self, node: Import, place: Place) -> None:
        self.imports.append(place)
        for alias in node.names:
            if isinstance(node, ast.Import):
                path = alias.name if alias.asname else alias.name.partition(".")[0]
                name = alias.asname or path
            else:
                name = alias.asname or alias.name
                path = f"{'.' * node.level}{node.module}.{alias.name}".removesuffix(".*")
            binding = self._bind(name, place)
            binding.alias = alias
            if is_below(path, *_PACKAGES):
                binding.path = path

    def _bind(self, name: str, place: Place) -> Binding:
        binding = Binding(name, place)
        scope = self.top if name in place.scope.outer_names else place.scope
        scope.bindings.setdefault(name, []).append(binding)
        self.by_name[name].append(binding)
        return binding

    def _bind_what_stars_give(self) -> None:
        own, stars = self.top.bindings.get("tf", []), self.top.bindings.get("*", [])
        lenders = [b for b in own if b.alias and b.alias.name == "tf"]
        lenders = lenders if own else [star for star in stars if not star.path]
        if lenders and not any(b.path for b in own) and self._visible("tf", own):
            borrowed = self._bind("tf", lenders[-1].place)
            borrowed.path, borrowed.is_borrowed = "tensorflow", True
        for name in self._reads if any(star.path for star in stars) else ():
            if uses := self._visible(name, []):
                givers = (s for s in stars if s.path and _is_given(f"{s.path}.{name}", uses))
                if star := next(givers, None):
                    for use in uses:
                        use.binding, use.path = star, f"{star.path}.{name}{use.rest}"
                    star.uses += uses
                elif not hasattr(builtins, name):
                    self.unbound.add(name)

    def _visible(self, name: str, bindings: list[Binding]) -> list[Use]:
        """The reads of the name that refer to these bindings."""
        reads = self._reads.get(name, ())
        return [use for use in reads if _lookup(name, use.place.scope) == bindings]

    def _candidates(self) -> Iterator[Use]:
        """The reads of the names that are imported from TensorFlow, and of their aliases."""
        names = [name for name, group in self.by_name.items() if any(b.path for b in group)]
        names += {use.nodes[0].id for star in self.by_name.get("*", ()) for use in star.uses}
        seen = set(names)
        for name in names:
            for use in self._reads.get(name, ()):
                yield use
                if use.defines and use.defines.name not in seen:
                    seen.add(use.defines.name)
                    names.append(use.defines.name)

    def _follow(self, use: Use) -> bool:
        """Finds what the use stands for, and returns whether that is TensorFlow's."""
        if use not in self._followed and not use.binding:
            self._followed.add(use)  # This also ends a circle of aliases.
            group = _lookup(use.nodes[0].id, use.place.scope)
            for binding in group:
                if binding.value:
                    self._follow(binding.value)
            # `tf` is often imported twice, or set to None where TensorFlow is missing.
            roots = [b for root in _ROOTS for b in group if b.path == root and not b.value]
            if roots or (len({b.path for b in group}) == 1 and group[0].path):
                use.binding = (roots or group)[0]
                use.path = f"{use.binding.path}{use.rest}"
            for binding in group:
                if use.binding and binding.path == use.binding.path:
                    binding.uses.append(use)
                else:
                    binding.has_hidden_uses = True
        if use.binding and use.defines:
            use.defines.path = use.path
        return use.binding is not None


def modules_of(node: ast.stmt) -> list[str]:
    """The modules that an import statement names. A relative one starts with a dot."""
    if isinstance(node, ast.ImportFrom):
        return ["." * node.level + (node.module or "")]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def _is_given(path: str, uses: list[Use]) -> bool:
    """Whether a star import is known to give the name, which matters only if that has to move."""
    is_old = any(listed(path + use.rest, "tf1_only") for use in uses)
    return is_old or path == new_homes.CONTRIB or bool(new_homes.home(path))


def _lookup(name: str, start: Scope) -> list[Binding]:
    scope: Scope | None = start
    while scope:
        if name in scope.bindings and (scope is start or not scope.is_class):
            return scope.bindings[name]
        scope = scope.parent
    return []


def _catches_missing_names(handler: ast.ExceptHandler) -> bool:
    caught = {getattr(node, "id", "") for node in ast.walk(handler.type or ast.Pass())}
    if caught & {"AttributeError", "ImportError", "ModuleNotFoundError"}:
        return not isinstance(handler.body[-1], ast.Raise)
    return False


def _tests_the_version(test: ast.expr) -> bool:
    for node in ast.walk(test):
        match node:
            case ast.Attribute(value=ast.Name(id="tf" | "tensorflow"), attr="__version__"):
                return True
            case ast.Call(func=ast.Name(id="hasattr"), args=[ast.Name(id="tf" | "tensorflow"), _]):
                return True
    return False
