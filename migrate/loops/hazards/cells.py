"""Follows a cell to everything that it runs at each step."""

import builtins
import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import libcst as cst

from ...analysis import libraries
from ...analysis.classes import is_super
from ...analysis.names import module_of
from ...analysis.value_graph import Instance, Place, Slot, ValueGraph, reachable, text_of
from .effects import Called, Effects, MayBeCalled
from .seeds import find_seed
from .verdict import Assumption, Hazard, excerpt

# Keras's layers and models, apart from the common ones that have no variables.
_KERAS_LAYER = re.compile(
    r"keras\.((layers|models|experimental|engine)\.(.*\.)?(?!Dropout|Activation|Flatten)[A-Z]\w*"
    r"|Model|Sequential|Layer)$"
)


@dataclass(frozen=True)
class _Unresolved:
    """A value that cannot be traced further, and so may be any cell or function of the file."""

    node: cst.CSTNode


@dataclass(frozen=True)
class _NamedAfterOps:
    """Makes variables that take their names from the ops around them, not the variable scope."""

    node: cst.CSTNode


_Found = Iterator[Hazard | Assumption | Called | MayBeCalled | _Unresolved | _NamedAfterOps]


class Cells:
    def __init__(self, graph: ValueGraph) -> None:
        self._graph = graph
        self._tree = graph.tree
        self._names = graph.names
        self._classes = graph.classes
        self._effects = Effects(graph)
        self._leads = cache(lambda lead: list(self._follow(lead)))

    def check(self, cell: cst.BaseExpression, keeps_scopes: bool) -> Iterator[Hazard | Assumption]:
        """`keeps_scopes` says whether the loop calls the cell under the same name scope."""
        patched = [Called(Slot("attribute", None, name)) for name in libraries.STEP_METHODS]
        # `patched` covers a step method that is assigned from outside, as in `cell.call = traced`.
        found = reachable([Called(cell), *patched, *map(Called, self._getters)], self._leads)
        yield from (each for each in found if isinstance(each, Hazard | Assumption))
        for each in () if keeps_scopes else found:
            if isinstance(each, _NamedAfterOps):
                yield Hazard(
                    each.node,
                    f"has {self._quote(each.node)}, whose variables would get other names "
                    "in a loop with lengths or two directions",
                )
        for unresolved in (each for each in found if isinstance(each, _Unresolved)):
            name = self._quote(
                unresolved.node.name if isinstance(unresolved.node, cst.Param) else unresolved.node
            )
            place = self._tree.place(unresolved.node)
            if hazard := self._any_hazard:
                yield Hazard(hazard.node, f"{hazard.what}; {name} on {place} may lead there")
            yield self._assume(name)

    @cached_property
    def _getters(self) -> list[cst.BaseExpression]:
        """The file's custom getters. One runs whenever a step asks for a variable."""
        return [
            argument.value
            for call in self._tree.all(cst.Call)
            for position, argument in enumerate(call.args)
            if (argument.keyword and argument.keyword.value == "custom_getter")
            or (position == 0 and "set_custom_getter" in self._names.last_names(call.func))
        ]

    def _is_tensorflows_getter(self, parameter: cst.Param) -> bool:
        """Whether it is the first parameter of a custom getter."""
        function = self._tree.parent(self._tree.parent(parameter))
        if not isinstance(function, cst.FunctionDef | cst.Lambda):
            return False
        own = [p for p in function.params.params if p is not self._classes.receiver(function)]
        is_getter = any(function in self._graph.definitions(each) for each in self._getters)
        return is_getter and own[:1] == [parameter]

    @cached_property
    def _any_hazard(self) -> Hazard | None:
        """The first hazard in any cell that the file defines or makes."""
        leads = [
            Called(Instance(each)) for each in self._tree.all(cst.ClassDef) if self._is_cell(each)
        ]
        leads += [
            Called(call)
            for call in self._tree.all(cst.Call)
            if call in self._graph.outside_calls and self._names_a_cell(call.func)
        ]
        return next(
            (each for each in reachable(leads, self._leads) if isinstance(each, Hazard)), None
        )

    def _follow(self, lead: Place) -> _Found:
        if not isinstance(lead, Called | MayBeCalled):
            return
        match place := lead.place:
            case cst.FunctionDef() | cst.Lambda():
                yield from self._effects.of(place)
            case cst.ClassDef():
                yield Called(Instance(place))
            case Instance():
                yield from self._instance(place.of)
            case _:
                for origin in self._graph.origins(place):
                    yield from self._origin(origin, certain=isinstance(lead, Called))

    def _origin(self, origin: Place, certain: bool) -> _Found:
        match origin:
            case Instance() if certain and self._graph.is_container(origin):
                yield from (Called(origin), _Unresolved(origin.of.name))
            case cst.FunctionDef() | cst.Lambda() | cst.ClassDef() | Instance():
                yield Called(origin)
            case cst.Call():
                yield from self._made_outside(origin, certain)
            case cst.Name() | cst.Attribute():
                yield from self._named(origin, certain)
            case cst.Param() if certain and not self._is_tensorflows_getter(origin):
                yield _Unresolved(origin)

    def _instance(self, definition: cst.ClassDef) -> _Found:
        yield from map(
            Called,
            self._classes.methods(definition, *libraries.STEP_METHODS, *libraries.CELL_MEMBERS),
        )
        lineage = self._classes.lineage(definition)
        for owner in lineage:  # A step may also be assigned: `call = helper`.
            for name in libraries.STEP_METHODS:
                yield Called(Slot("attribute", owner, name))
        for ancestor in lineage if self._is_cell(definition) else ():
            for decorator in ancestor.decorators:
                yield MayBeCalled(decorator.decorator)

        for build in self._classes.methods(definition, "build"):
            for call in self._tree.within(build, cst.Call):
                if "Variable" in self._names.last_names(call.func):
                    yield _NamedAfterOps(call.func)

        for base in self._classes.outside_bases(definition):
            if self._is_keras_layer(base):
                yield _NamedAfterOps(base)
            if self._names.last_names(base) & libraries.ABSTRACT_BASES:
                continue
            if not (self._names_a_cell(base) or self._is_cell(definition)):
                continue
            # The base class's own step may call anything that the subclass passes to it.
            if not any(map(libraries.is_tensorflow, self._graph.paths(base))):
                yield self._assume(self._quote(base))
            for method in self._classes.methods(definition):
                if method.name.value not in libraries.SETUP_METHODS:
                    yield Called(method)
            for ancestor in lineage:
                yield MayBeCalled(Slot("arguments", ancestor))
                yield from self._handed_to_base.get(ancestor, ())
            yield from self._seeded_instances(definition, base)

    @cached_property
    def _handed_to_base(self) -> dict[cst.ClassDef, list[MayBeCalled | Called | Hazard]]:
        """For each class, the arguments of a base's constructor and the attributes that it sets."""
        handed: dict[cst.ClassDef, list[MayBeCalled | Called | Hazard]] = {}
        for call in self._tree.all(cst.Call):
            owner = self._classes.around(call)
            if owner and "__init__" in self._names.last_names(call.func):
                leads = handed.setdefault(owner, [])
                leads += self._arguments(call, wraps=False)
                bases = self._classes.outside_bases(owner)
                leads += filter(None, [find_seed(self._graph, call, base) for base in bases])
        for attribute in self._tree.all(cst.Attribute):
            owner = self._classes.of_self(attribute.value)
            if owner and libraries.CELL_ARGUMENT.search(attribute.attr.value):
                handed.setdefault(owner, []).append(MayBeCalled(attribute))
        return handed

    def _seeded_instances(self, definition: cst.ClassDef, base: cst.BaseExpression) -> _Found:
        for call in self._graph.sinks(Instance(definition)):
            if isinstance(call, cst.Call) and (seed := find_seed(self._graph, call, base)):
                yield seed

    def _made_outside(self, call: cst.Call, certain: bool) -> _Found:
        """Checks a value that is returned by a function which this file does not define."""
        called = self._names.last_names(call.func)
        paths = self._graph.paths(call.func)
        is_library = bool(paths) and all(map(libraries.is_tensorflow, paths))
        if not certain and not called & {"partial"} and not self._names_a_cell(call.func):
            if not is_library:
                yield from map(MayBeCalled, self._may_be_returned(call))
            if not any(name[0].isupper() for name in called):
                return
        if not certain and any(map(libraries.SETTINGS.search, called)):
            yield from (MayBeCalled(argument.value) for argument in call.args)
            return
        if seed := find_seed(self._graph, call):
            yield seed
        makers = [call.func, *self._graph.origins(call.func)]
        if any(isinstance(m, cst.BaseExpression) and self._is_keras_layer(m) for m in makers):
            yield _NamedAfterOps(call.func)
        if called & libraries.UPDATING_LAYERS or any(
            each.keyword and each.keyword.value == "activity_regularizer" for each in call.args
        ):
            yield Hazard(
                call,
                f"gives a cell {self._quote(call.func)}, "
                "whose updates or losses a loop does not add at every step",
            )

        is_builtin = isinstance(call.func, cst.Name) and hasattr(builtins, call.func.value)
        is_python = is_builtin or any(self._is_standard(path) for path in paths)
        wraps = any(word in name for name in called for word in ("Wrapper", "Multi", "Stacked"))
        passes_on = called & {"partial", "copy", "deepcopy", "list", "tuple", "reversed", "next"}
        yield from self._arguments(call, wraps=certain and (wraps or bool(passes_on)))
        if is_library or not certain:
            return
        if "getattr" in called and any(
            text_of(a.value) in libraries.MUTATING_METHODS for a in call.args
        ):
            yield self._unknown_call(call)
        elif called & {"getattr", "globals", "locals", "vars", "eval"}:
            if not self._names_library(call):
                yield _Unresolved(call)
        elif paths and not is_python:
            yield self._assume(self._quote(call.func))
        elif not is_python:
            # The callee is a class passed as an argument, or a method of an external object.
            for origin in self._graph.origins(call.func):
                if isinstance(origin, cst.Attribute) and not self._graph.paths(origin):
                    yield _Unresolved(origin)
                    yield MayBeCalled(origin.value)
                elif isinstance(origin, cst.Name | cst.Attribute):
                    if not self._graph.paths(origin):
                        yield from self._named(origin, certain)
                    elif not any(map(libraries.is_tensorflow, self._graph.paths(origin))):
                        yield self._assume(self._quote(origin))
                    elif self._names.last_names(origin) & libraries.SEED_POSITIONS.keys():
                        yield from filter(None, [find_seed(self._graph, call, origin)])
                elif isinstance(origin, cst.Param | cst.Call):
                    yield from self._origin(origin, certain)
                elif self._graph.is_container(origin):
                    yield _Unresolved(call.func)

    def _may_be_returned(self, call: cst.Call) -> list[cst.BaseExpression]:
        """What a function out of sight may return or wrap, if any of the program's code is there.

        Only a container gives what its owner holds. Otherwise each tensor would lead to every
        function that its dataset was given.
        """
        given = [argument.value for argument in call.args]
        if (
            isinstance(call.func, cst.Attribute)
            and call.func.attr.value in libraries.ELEMENT_METHODS
        ):
            given.append(call.func.value)
        returns_any = self._graph.definitions(call)
        return [each for each in given if returns_any and self._graph.definitions(each)]

    def _is_keras_layer(self, node: cst.BaseExpression) -> bool:
        return any(map(_KERAS_LAYER.search, self._graph.paths(node)))

    def _names_library(self, call: cst.Call) -> bool:
        """Whether the call looks a name up in TensorFlow, as `getattr(tf.nn, name)` does."""
        paths = self._graph.paths(call.args[0].value) if call.args else []
        return any(map(libraries.is_tensorflow, paths))

    def _arguments(self, call: cst.Call, wraps: bool) -> Iterator[Called | MayBeCalled]:
        for argument in call.args:
            keyword = argument.keyword.value if argument.keyword else ""
            if libraries.CELL_ARGUMENT.search(keyword) or (wraps and argument is call.args[0]):
                yield Called(argument.value)
            elif not libraries.SETUP_ARGUMENT.search(keyword):
                yield MayBeCalled(argument.value)

    def _named(self, node: cst.Name | cst.Attribute, certain: bool) -> _Found:
        """Checks a builtin, an imported name, or an attribute that the file never sets."""
        name = node.value if isinstance(node, cst.Name) else node.attr.value
        effect = self._unknown_call(node)
        if paths := self._graph.paths(node):
            for path in paths:
                is_known = libraries.is_tensorflow(path) or self._is_standard(path)
                if not is_known:
                    yield from [self._assume(self._quote(node))] if certain else ()
                elif libraries.is_pure(path) or self._is_step_of_library(node, path):
                    continue
                elif certain or libraries.KNOWN_EFFECTS.search(path):
                    yield effect
        elif isinstance(node, cst.Name):
            if hasattr(builtins, name):
                is_value = name in ("None", "True", "False") or name in libraries.PURE_BUILTINS
                yield from [effect] if not is_value and (certain or name == "print") else ()
            elif certain and not self._names.bindings(node):
                stars = map(module_of, self._names.star_imports)
                is_unsure = any(map(self._is_standard, stars)) and not hasattr(math, name)
                yield effect if is_unsure else self._assume(self._quote(node))
        elif name in libraries.MUTATING_METHODS:
            yield effect
        elif certain and name not in libraries.PURE_METHODS:
            is_call = isinstance(self._tree.parent(node), cst.Call)
            is_own = is_super(node.value) or self._classes.of_self(node.value)
            if libraries.KNOWN_EFFECTS.search(name) or (
                not is_own and (is_call or self._is_from_standard_library(node.value))
            ):
                yield effect
            else:
                yield _Unresolved(node)

    def _unknown_call(self, node: cst.BaseExpression) -> Hazard:
        name = self._quote(node)
        return Hazard(node, f"has a cell's step call {name}, which may have effects")

    def _is_step_of_library(self, node: cst.BaseExpression, path: str) -> bool:
        """Whether the node is like `GRUCell.call(self, ...)`, or a cell class passed as a value."""
        parent = self._tree.parent(node)
        is_made_here = isinstance(parent, cst.Call) and parent.func is node
        is_step = path.rpartition(".")[2] in libraries.STEP_METHODS
        return bool(libraries.CELL_NAME.search(path)) and (is_step or not is_made_here)

    def _is_from_standard_library(self, node: cst.BaseExpression) -> bool:
        """Whether the standard library made the object, as with a random generator or a logger."""
        return any(
            self._is_standard(path) and not path.startswith(("argparse.", "collections."))
            for origin in self._graph.origins(node)
            if isinstance(origin, cst.Call)
            for path in self._graph.paths(origin.func)
        )

    @staticmethod
    def _is_standard(path: str) -> bool:
        package = path.partition(".")[0]
        return package in sys.stdlib_module_names or package in ("numpy", "scipy", "six")

    def _is_cell(self, definition: cst.ClassDef) -> bool:
        steps = self._classes.methods(definition, *libraries.STEP_METHODS)
        return (
            any(map(self._names_a_cell, self._classes.outside_bases(definition)))
            or any(
                self._graph.sources(Slot("attribute", ancestor, member))
                for ancestor in self._classes.lineage(definition)
                for member in (*libraries.CELL_MEMBERS, "zero_state")
            )
            or any("state" in each.name.value for step in steps for each in step.params.params)
        )

    def _names_a_cell(self, node: cst.BaseExpression) -> bool:
        return any(libraries.CELL_NAME.search(name) for name in self._names.last_names(node))

    def _quote(self, node: cst.CSTNode) -> str:
        return excerpt(self._tree.code(node))

    @staticmethod
    def _assume(name: str) -> Assumption:
        return Assumption(
            f"assumed that {name}, which is defined out of sight, "
            "has no effects in the cell's step and no seeded dropout"
        )
