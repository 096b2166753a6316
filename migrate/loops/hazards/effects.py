"""Finds the side effects of a function that runs in a cell's step.

Anything that is not known to be pure counts as a side effect.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import libcst as cst
from libcst import metadata

from ...analysis import libraries
from ...analysis.classes import Function, is_super
from ...analysis.value_graph import Instance, Place, ValueGraph, is_slot, reachable
from .seeds import find_seed
from .verdict import Hazard, excerpt


@dataclass(frozen=True)
class Called:
    """Whatever the place holds is called at every step."""

    place: Place


@dataclass(frozen=True)
class MayBeCalled:
    """The place's value is passed to code outside this file, which may call it at every step."""

    place: Place


_NOT_REPEATED = "which a loop does not repeat at every step"

_Found = Iterator[Hazard | Called | MayBeCalled]
_TAKES_ARG_SCOPE = re.compile(r"^tensorflow\.contrib\.(layers|slim)\.|^tf_slim\.")
_GET_VARIABLE = ("tensorflow.get_variable", "tensorflow.python.ops.variable_scope.get_variable")
_NEW_CONTAINERS = (cst.List, cst.Dict, cst.Set, cst.ListComp, cst.DictComp, cst.SetComp)


class Effects:
    def __init__(self, graph: ValueGraph) -> None:
        self._graph = graph
        self._tree = graph.tree
        self._names = graph.names
        self._classes = graph.classes
        self._properties: dict[str, list[cst.FunctionDef]] = {}
        for function in self._tree.all(cst.FunctionDef):
            if self._classes.decorators(function) & libraries.PROPERTIES:
                self._properties.setdefault(function.name.value, []).append(function)
        self._reuses_automatically = "AUTO_REUSE" in self._tree.text
        self._has_getters = "custom_getter" in self._tree.text
        self._generators = {
            next((n for n in self._tree.ancestors(node) if isinstance(n, Function)), None)
            for node in self._tree.all(cst.Yield)
        }

    def of(self, function: Function) -> _Found:
        """Yields the function's own side effects, and the other code that it may run."""
        for node in _walk([function.body, *_decorators(function)]):
            match node:
                case cst.Global() | cst.Nonlocal():
                    yield self._effect(node, "rebinds an outer variable with")
                case cst.AssignTarget() if self._keeps_a_variable(node):
                    pass
                case cst.AssignTarget() | cst.AnnAssign() | cst.Del():
                    yield from self._store(node.target)
                case cst.Assign(targets=[cst.AssignTarget(target=cst.Tuple() | cst.List())]):
                    yield from self._iterate(node.value, function)
                case cst.AsName():
                    yield from self._store(node.name)
                case cst.For() | cst.CompFor():
                    yield from self._store(node.target)
                    yield from self._iterate(node.iter, function)
                case cst.AugAssign(target=cst.Name() as name):
                    if self._may_outlive_step(name):
                        yield self._effect(node, "may change a lasting object with")
                case cst.AugAssign():
                    yield from self._store(node.target)
                case cst.Decorator():
                    if not self._names.last_names(node.decorator) & libraries.PLAIN_DECORATORS:
                        yield self._effect(node.decorator, "may add effects with the decorator")
                case cst.Return(value=cst.Tuple(elements=[output, _])) if _is_step(function):
                    if _holds_none(output.value):
                        yield Hazard(node, "has a cell output None, which a loop cannot stack")
                case cst.Call():
                    yield from self._call(node, function)
                case cst.Attribute():
                    yield from self._read_property(node)
                    yield from self._operators(node)
                case cst.Name():
                    yield from self._operators(node)

    def _effect(self, node: cst.CSTNode, does: str) -> Hazard:
        return Hazard(
            node, f"{does} {excerpt(self._tree.code(node))} in a cell's step, {_NOT_REPEATED}"
        )

    def _keeps_a_variable(self, target: cst.AssignTarget) -> bool:
        """Whether it is `self.w = tf.get_variable(...)`, which stores one object at every step."""
        match self._tree.parent(target), target.target:
            case cst.Assign(value=cst.Call(func=maker)), cst.Attribute(value=holder, attr=name):
                owner = self._classes.of_self(holder)
                return (
                    owner is not None
                    and self._names.path_of(maker) in _GET_VARIABLE
                    and name.value not in self._properties
                    and not self._classes.methods(owner, "__setattr__")
                    and not self._has_getters  # A getter may return a tensor of that step.
                )
        return False

    def _store(self, target: cst.BaseExpression) -> _Found:
        match target:
            case cst.Tuple() | cst.List():
                for element in target.elements:
                    yield from self._store(element.value)
            case cst.Subscript() if self._is_new_container(target.value):
                pass
            case cst.Attribute() | cst.Subscript():
                yield self._effect(target, "writes to")

    def _call(self, call: cst.Call, function: Function) -> _Found:
        if seed := find_seed(self._graph, call):
            yield seed
        called = self._names.last_names(call.func)
        if "variable_scope" in called and self._may_name_new_variables(call):
            yield self._effect(call, "may name new variables with")
        if call in self._graph.outside_calls:
            if any(map(_TAKES_ARG_SCOPE.search, self._graph.paths(call.func))):
                yield from self._arg_scopes
            for argument in call.args:
                if called & libraries.HIGHER_ORDER and argument is call.args[0]:
                    yield Called(argument.value)
                else:
                    yield from self._argument(argument)
                if called & libraries.ITERATING_BUILTINS:
                    yield from self._iterate(argument.value, function)

            if isinstance(call.func, cst.Attribute) and not self._graph.paths(call.func):
                owner, method = call.func.value, call.func.attr.value
                if method in libraries.MUTATING_METHODS and self._is_new_container(owner):
                    return
                if method in libraries.STEP_METHODS or method == "apply":
                    # External base classes are checked along with the class itself.
                    if not (is_super(owner) or self._classes.of_self(owner)):
                        yield Called(owner)
                    return
            is_discarded = isinstance(self._tree.parent(call), cst.Expr)
            is_library = any(map(libraries.is_tensorflow, self._graph.paths(call.func)))
            if is_discarded and not is_library and not called & libraries.PURE_METHODS:
                yield self._effect(call.func, "calls")
        for definition in self._graph.definitions(call.func):
            if isinstance(definition, cst.ClassDef) and self._classes.methods(definition):
                yield self._effect(call.func, "makes a new")
        for origin in self._graph.origins(call.func):
            # An imported layer or cell that is constructed in the step may create new variables.
            if (
                isinstance(origin, cst.Call)
                and self._tree.contains(function, origin)
                and any(name[0].isupper() for name in self._names.last_names(origin.func))
            ):
                yield self._effect(origin.func, "makes a new")
        yield Called(call.func)

    def _argument(self, argument: cst.Arg) -> _Found:
        keyword = argument.keyword.value if argument.keyword else ""
        if keyword in ("out", "outputs_collections", "activity_regularizer"):
            yield self._effect(argument, "collects a result with")
        elif libraries.CELL_ARGUMENT.search(keyword):
            yield Called(argument.value)
        elif not libraries.SETUP_ARGUMENT.search(keyword):
            yield MayBeCalled(argument.value)

    @cached_property
    def _arg_scopes(self) -> list[Hazard | Called | MayBeCalled]:
        """Checks the arguments that the file's `arg_scope`s may add to a layer in the step."""
        found: list[Hazard | Called | MayBeCalled] = []
        for scope in filter(self._is_arg_scope, self._tree.all(cst.Call)):
            for argument in scope.args:
                if argument.keyword and argument.keyword.value.endswith("seed"):
                    found.append(Hazard(argument, "may seed dropout in a cell's step"))
                elif argument.keyword and argument.keyword.value != "list_ops_or_scope":
                    found += self._argument(argument)
                elif argument.star or not self._shows_its_defaults(argument.value):
                    found.append(Hazard(scope, "may give a cell's layers defaults with effects"))
        return found

    def _is_arg_scope(self, call: cst.Call) -> bool:
        return "arg_scope" in self._names.last_names(call.func)

    def _shows_its_defaults(self, first: cst.BaseExpression) -> bool:
        """Whether `arg_scope` is given a list of layers, or a scope that the file makes."""
        return all(
            self._is_arg_scope(origin)
            if isinstance(origin, cst.Call)
            else not isinstance(origin, cst.Param)
            for origin in self._graph.origins(first)
        )

    def _may_name_new_variables(self, scope: cst.Call) -> bool:
        """Whether a variable scope may get a new name, and so new variables, at every step.

        TensorFlow makes a `default_name` unique on each use. Without AUTO_REUSE, creating variables
        under it in a later step is an error.
        """
        return self._reuses_automatically and any(
            each.keyword.value == "default_name" if each.keyword else index == 1
            for index, each in enumerate(scope.args)
        )

    def _read_property(self, attribute: cst.Attribute) -> _Found:
        for source in self._graph.origins(attribute):
            match source:
                case cst.Call(func=cst.Name("property"), args=[cst.Arg(value=reader), *_]):
                    yield Called(reader)
        owner = self._classes.of_self(attribute.value)
        relatives = self._classes.relatives(owner) if owner else None
        for getter in self._properties.get(attribute.attr.value, ()):
            if relatives is None or self._classes.owner(getter) in relatives:
                yield Called(getter)

    def _operators(self, node: cst.BaseExpression) -> _Found:
        """Yields the special methods that indexing, arithmetic or `with` may call implicitly."""
        for held in self._graph.definitions(node):
            for method in self._classes.methods(held.of) if isinstance(held, Instance) else ():
                name = method.name.value
                is_special = name.startswith("__") and name.endswith("__")
                if is_special and name not in ("__init__", "__call__", "__setattr__"):
                    yield Called(method)

    def _iterate(self, iterable: cst.BaseExpression, function: Function) -> _Found:
        """Reports iteration over an iterator that was made outside the step, which consumes it."""
        if not isinstance(iterable, cst.Name | cst.Attribute):
            return
        for place in reachable([iterable], self._aliases):
            if not isinstance(place, cst.GeneratorExp | cst.Call):
                continue
            is_iterator = (
                isinstance(place, cst.GeneratorExp)
                or self._names.last_names(place.func) & libraries.ITERATORS
                or self._generators.intersection(self._graph.definitions(place.func))
            )
            if is_iterator and not self._tree.contains(function, place):
                yield self._effect(iterable, "uses up the iterator")

    def _aliases(self, place: Place) -> Iterable[Place]:
        return () if isinstance(place, (cst.Call, *_NEW_CONTAINERS)) else self._graph.sources(place)

    def _is_new_container(self, node: cst.BaseExpression) -> bool:
        """Whether the node is a local variable that only ever holds a list or dict made there."""
        if not isinstance(node, cst.Name) or not self._is_local(node):
            return False
        for binding in self._names.bindings(node):
            parent = self._tree.parent(binding.node)
            if isinstance(parent, cst.AugAssign):
                continue
            match self._tree.parent(parent):
                case cst.Assign(targets=[_], value=cst.Call(func=cst.Name("list" | "dict"))):
                    pass
                case cst.Assign(
                    targets=[_], value=cst.Call(func=cst.Attribute(attr=cst.Name("as_list")))
                ):
                    pass
                case cst.Assign(targets=[_], value=value) if isinstance(
                    value, (cst.BinaryOperation, *_NEW_CONTAINERS)
                ):
                    pass
                case _:
                    return False
        return True

    def _is_local(self, name: cst.Name) -> bool:
        bindings = self._names.bindings(name)
        scope = self._names.scope(name)
        while isinstance(scope, metadata.ComprehensionScope):
            if any(binding.scope is scope for binding in bindings):
                return True
            scope = scope.parent
        return (
            isinstance(scope, metadata.FunctionScope)
            and bool(bindings)
            and all(binding.scope is scope for binding in bindings)
        )

    def _may_outlive_step(self, name: cst.Name) -> bool:
        """Whether `name += ...` may mutate a list or array that outlives the step.

        On a tensor it only rebinds the name, which is harmless.
        """
        for place in reachable([name], self._same_objects):
            match place:
                case cst.Name() if self._names.bindings(place):
                    if self._classes.of_self(place) or not self._is_local(place):
                        return True
                case cst.Param() if isinstance(place.default, (cst.Call, *_NEW_CONTAINERS)):
                    return True
        return False

    def _same_objects(self, place: Place) -> Iterable[Place]:
        match place:
            case cst.Attribute():
                return [place.value]
            case cst.Call() if place in self._graph.outside_calls:
                is_method = isinstance(place.func, cst.Attribute) and not self._graph.paths(
                    place.func
                )
                if is_method and self._names.last_names(place.func) & libraries.PURE_METHODS:
                    return [place.func]
                is_getattr = "getattr" in self._names.last_names(place.func)
                return [argument.value for argument in place.args[:1] if is_getattr]
            case cst.Call():
                is_step = any(isinstance(d, Instance) for d in self._graph.definitions(place.func))
                return () if is_step else self._graph.sources(place)
            case cst.BinaryOperation():
                return ()
            case cst.Param():
                match self._tree.parent(self._tree.parent(place)):
                    case cst.FunctionDef(name=cst.Name(name)) if name in libraries.STEP_METHODS:
                        return ()
        return () if is_slot(place, "contents") else self._graph.sources(place)


def _is_step(function: Function) -> bool:
    return isinstance(function, cst.FunctionDef) and function.name.value in libraries.STEP_METHODS


def _holds_none(node: cst.BaseExpression) -> bool:
    if isinstance(node, cst.Tuple | cst.List):
        return any(_holds_none(element.value) for element in node.elements)
    return isinstance(node, cst.Name) and node.value == "None"


def _decorators(function: Function) -> Iterable[cst.CSTNode]:
    return function.decorators if isinstance(function, cst.FunctionDef) else ()


def _walk(roots: list[cst.CSTNode]) -> Iterator[cst.CSTNode]:
    """Yields the nodes in source order. A `raise` is skipped: it fails with or without a loop."""
    pending = roots[::-1]
    while pending:
        node = pending.pop()
        if not isinstance(node, cst.Raise):
            yield node
            pending += reversed(node.children)
