"""A points-to analysis: a graph of where each value in a program may come from.

An edge from one place to another says that the second may hold the same object as the first. The
analysis does not distinguish a container from its elements. It is also context-insensitive: all
calls of a function share its parameters and results. So it may report origins that cannot occur.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import libcst as cst

from . import libraries
from .classes import Classes, Function, is_super
from .flow import Flow
from .names import Names
from .syntax import Tree

Place = Hashable
"""Anything that can hold a value: a syntax node, an Instance or a Slot."""


@dataclass(frozen=True)
class Instance:
    of: cst.ClassDef


@dataclass(frozen=True)
class Slot:
    """A place that is not one syntax node, such as a variable with all its assignments."""

    kind: str
    owner: Hashable = None
    name: str = ""


Definition = Function | cst.ClassDef | Instance

PASSED = "passed"
"""The kind of slot that holds the arguments of an external call, which it may return."""
ITEM = "item"
"""The kind of slot that holds what a `for` takes from its iterable."""
_COLLECTIONS = Slot("collections")


class ValueGraph:
    def __init__(self, tree: Tree, names: Names, flow: Flow, sees_importers: bool) -> None:
        self.tree = tree
        self.names = names
        self.classes = Classes(tree, names)
        self.flow = flow
        # Dicts serve as ordered sets, so that a file always gives the same report.
        self._sources: dict[Place, dict[Place, None]] = defaultdict(dict)
        self._sinks: dict[Place, list[Place]] = defaultdict(list)
        self._definitions: dict[Place, dict[Definition, None]] = defaultdict(dict)
        self._pending: list[tuple[Place, Definition]] = []
        self._results: dict[Place, list[cst.BaseExpression]] = defaultdict(list)
        self._unpacked: dict[cst.Call, cst.BaseExpression] = {}
        self._callers = {call.func: call for call in tree.all(cst.Call)}
        self._attributes: set[str] = set()
        self._sees_importers = sees_importers
        self._called: set[cst.CSTNode] = set()
        self.outside_calls: set[cst.Call] = set()
        """Calls of something that the file does not define."""

        self._add_definitions()
        self._add_assignments()
        self._add_records()
        self._add_reads()
        self._propagate()
        self._add_outside_calls()
        self._propagate()

    def sources(self, place: Place) -> Iterable[Place]:
        return self._sources.get(place, ())

    def sinks(self, place: Place) -> Iterable[Place]:
        return self._sinks.get(place, ())

    def definitions(self, place: Place) -> Iterable[Definition]:
        """The file's functions, classes and instances that the place may hold."""
        return self._definitions.get(place, ())

    def results(self, function: Function) -> Iterable[cst.BaseExpression]:
        return self._results.get(function, ())

    def origins(self, place: Place) -> Iterator[Place]:
        """Where the value is made, or where it enters the file."""
        behind = reachable(
            [place], lambda each: () if is_slot(each, PASSED) else self.sources(each)
        )
        return filter(self.is_origin, behind)

    def paths(self, node: cst.BaseExpression) -> list[str]:
        """The imported things that the node may name."""
        return sorted(path for path in self.names.paths(node) if path)

    def is_container(self, place: Place) -> bool:
        """Whether it is an instance such as a registry, which stands for items that are unknown."""
        if not isinstance(place, Instance):
            return False
        bases = (self.names.last_names(base) for base in self.classes.outside_bases(place.of))
        is_derived = any(name.lower().endswith(("dict", "list")) for b in bases for name in b)
        return is_derived or bool(self.classes.methods(place.of, "__getitem__"))

    def is_origin(self, place: Place) -> bool:
        if isinstance(place, cst.Name | cst.Attribute) and (imported := self.names.imported(place)):
            return any(isinstance(each, str) for each in imported)
        match place:
            case cst.Param() if place.default and self.tree.parent(place) in self._called:
                # If no call here passes it, one in an importer that we do not see still may.
                return not self._sees_importers and len(self._sources[place]) == 1
            case cst.Param():
                return all(source is place.default for source in self.sources(place))
            case cst.Attribute():
                return place.attr.value not in self._attributes or not any(
                    self.sources(source) for source in self.sources(place)
                )
            case cst.Name():
                return not self.names.bindings(place) or any(
                    self.names.binders(place, kind) for kind in (cst.Import, cst.ImportFrom)
                )
            case cst.Call():
                return place in self.outside_calls
        return isinstance(place, Definition | cst.GeneratorExp | cst.BaseNumber | cst.BaseString)

    def _link(self, source: Place, sink: Place) -> None:
        if source not in self._sources[sink]:
            self._sources[sink][source] = None
            self._sinks[source].append(sink)
            for definition in list(self.definitions(source)):
                self._hold(sink, definition)

    def _hold(self, place: Place, definition: Definition) -> None:
        if definition not in self._definitions[place]:
            self._definitions[place][definition] = None
            self._pending.append((place, definition))

    def _propagate(self) -> None:
        while self._pending:
            place, definition = self._pending.pop()
            for sink in self.sinks(place):
                self._hold(sink, definition)
            if isinstance(place, cst.BaseExpression) and (call := self._callers.get(place)):
                self._enter(call, definition)

    def _variable(self, name: cst.Name, kind: str = "variable") -> Slot:
        bindings = self.names.bindings(name)
        return Slot(kind, bindings[0].scope if bindings else None, name.value)

    def _imported(self, node: cst.BaseExpression, kind: str = "variable") -> list[Slot]:
        bindings = (each for each in self.names.imported(node) if not isinstance(each, str))
        return [Slot(kind, binding.scope, binding.name) for binding in bindings]

    def _add_definitions(self) -> None:
        for kind in (cst.Return, cst.Yield):
            for exit_ in self.tree.all(kind):
                assert isinstance(exit_, cst.Return | cst.Yield)
                value = exit_.value.item if isinstance(exit_.value, cst.From) else exit_.value
                around = (n for n in self.tree.ancestors(exit_) if isinstance(n, Function))
                if value:
                    self._results[next(around, None)].append(value)
        for anonymous in self.tree.all(cst.Lambda):
            self._hold(anonymous, anonymous)
            self._results[anonymous].append(anonymous.body)
        for definition in self.tree.all(cst.ClassDef):
            self._hold(definition, definition)
            self._hold(Instance(definition), Instance(definition))
            self._store(definition.name, definition)
        for function in self.tree.all(cst.FunctionDef):
            self._hold(function, function)
            decorators = self.classes.decorators(function)
            is_property = bool(decorators & libraries.PROPERTIES)
            values: Sequence[Place] = self._results[function] if is_property else [function]
            for held in values:
                self._store(function.name, held)
            if (receiver := self.classes.receiver(function)) and (
                owner := self.classes.owner(function)
            ):
                for subclass in self.classes.subclasses(owner):
                    self._link(
                        subclass if "classmethod" in decorators else Instance(subclass), receiver
                    )
        for parameter in self.tree.all(cst.Param):
            self._link(parameter, self._variable(parameter.name))
            self._link(parameter, Slot("assigned", parameter.name))
            if parameter.default:
                self._link(parameter.default, parameter)

    def _add_assignments(self) -> None:
        for assignment in self.tree.all(cst.Assign):
            for target in assignment.targets:
                self._store(target.target, assignment.value)
        for annotated in self.tree.all(cst.AnnAssign):
            if annotated.value:
                self._store(annotated.target, annotated.value)
        for named in self.tree.all(cst.NamedExpr):
            self._store(named.target, named.value)
            self._link(named.value, named)
        for update in self.tree.all(cst.AugAssign):
            self._insert(update.target, update.value)
        loops: list[cst.For | cst.CompFor] = [*self.tree.all(cst.For), *self.tree.all(cst.CompFor)]
        for loop in loops:
            self._link(loop.iter, Slot(ITEM, loop))
            self._store(loop.target, Slot(ITEM, loop), pairwise=False)
        for item in self.tree.all(cst.WithItem):
            if item.asname:
                self._store(item.asname.name, item.item)
        for call in self.tree.all(cst.Call):
            match call:
                case cst.Call(func=cst.Attribute(value=owner, attr=cst.Name(method))) if (
                    method in libraries.INSERTING_METHODS
                ):
                    for argument in call.args:
                        self._insert(owner, argument.value)
                case cst.Call(func=cst.Name("setattr"), args=[_, label, value]):
                    self._store_attribute(None, text_of(label.value), value.value)

    def _add_records(self) -> None:
        """Keeps the fields of a namedtuple apart, if it is only ever built with keywords."""
        calls: dict[str, list[cst.Call]] = defaultdict(list)
        for call in self.tree.all(cst.Call):
            for name in self.names.last_names(call.func):
                calls[name].append(call)
        for record in (text_of(call.args[0].value) for call in calls["namedtuple"] if call.args):
            given = [argument for call in calls[record] for argument in call.args]
            if given and all(argument.keyword for argument in given):
                fields = {argument.keyword.value for argument in given if argument.keyword}
                for each in (*given, *(a for call in calls["_replace"] for a in call.args)):
                    if each.keyword and each.keyword.value in fields:
                        self._store_attribute(None, each.keyword.value, each.value)

    def _store(self, target: cst.BaseExpression, value: Place, pairwise: bool = True) -> None:
        match target:
            case cst.Name():
                self._link(value, Slot("assigned", target))
                self._link(value, self._variable(target))
                self._share_contents(target, value)
                parent = self.tree.parent(target)
                statement = parent if isinstance(parent, cst.FunctionDef | cst.ClassDef) else target
                if owner := self.classes.owner(statement):
                    self._store_attribute(owner, target.value, value)
            case cst.Attribute():
                self._store_attribute(self.classes.of_self(target.value), target.attr.value, value)
                for variable in self._imported(target):
                    self._link(value, variable)
            case cst.Subscript():
                self._insert(target.value, value)
            case cst.Tuple() | cst.List():
                if pairwise and isinstance(value, cst.Call):
                    self._unpacked.setdefault(value, target)
                parts = _parts(value) if pairwise and _parts(target) else []
                for index, element in enumerate(target.elements):
                    paired = len(parts) == len(target.elements)
                    self._store(element.value, parts[index] if paired else value, paired)

    def _store_attribute(self, owner: cst.ClassDef | None, name: str, value: Place) -> None:
        self._attributes.add(name)
        self._link(value, Slot("attribute", owner, name))
        self._link(value, Slot("any attribute", None, name))

    def _insert(self, container: cst.BaseExpression, value: Place) -> None:
        match container:
            case cst.Name():
                self._link(value, self._variable(container, "contents"))
            case cst.Attribute():
                self._store(container, value)
            case cst.Subscript(value=outer) | cst.Call(func=cst.Attribute(value=outer)):
                self._insert(outer, value)

    def _share_contents(self, alias: cst.Name, original: Place) -> None:
        if isinstance(original, cst.Name):
            self._link(self._variable(alias, "contents"), self._variable(original, "contents"))

    def _add_reads(self) -> None:
        # Each write has a slot for the values that may last beyond it. As these form a chain, the
        # edges stay few when a name is assigned hundreds of times.
        for writes in self.flow.writes_in_order():
            for earlier, write in zip([None, *writes], writes, strict=False):
                if earlier:
                    self._link(Slot("lasting", earlier), Slot("lasting", write))
                if len(writes) == 1 or self.flow.may_last(write):
                    self._link(Slot("assigned", write), Slot("lasting", write))
        for name in self.tree.all(cst.Name):
            match self.tree.parent(name):
                case cst.Attribute(attr=label) | cst.Arg(keyword=label) if label is name:
                    continue
            if self.names.bindings(name):
                for slot in (*self._seen_by(name), self._variable(name, "contents")):
                    self._link(slot, name)
            for contents in self._imported(name, "contents"):
                self._link(self._variable(name, "contents"), contents)
            self._read_imported(name)
        for attribute in self.tree.all(cst.Attribute):
            self._read_attribute(attribute, attribute.value, attribute.attr.value)
            self._read_imported(attribute)
        for kind in _HOLDERS:
            for node in self.tree.all(kind):
                for part in _held(node):
                    self._link(part, node)

    def _seen_by(self, read: cst.Name) -> list[Slot]:
        if target := self.flow.origin(read):
            return [Slot("assigned", target)]
        writes = self.flow.writes_reaching(read)
        if writes is None or not any(writes):
            return [self._variable(read)]
        lasting = [Slot("lasting", write) for write in writes if write]
        return [Slot("assigned", writes[0]), *lasting] if writes[0] else lasting

    def _read_imported(self, node: cst.BaseExpression) -> None:
        for slot in (*self._imported(node), *self._imported(node, "contents")):
            self._link(slot, node)

    def _read_attribute(self, node: cst.CSTNode, owner: cst.BaseExpression, name: str) -> None:
        holders: list[cst.ClassDef | None]
        if of_self := self.classes.of_self(owner):
            holders = [None, *self.classes.relatives(of_self)]
        elif is_super(self.flow.value(owner)) and (around := self.classes.around(node)):
            holders = [*self.classes.lineage(around)[1:]]
        elif named := self.classes.named(owner):
            holders = [None, *(a for each in named for a in self.classes.lineage(each))]
        elif None not in self.names.paths(owner):
            return
        else:
            self._link(Slot("any attribute", None, name), node)
            # A field of a record that was built elsewhere, such as a namedtuple.
            is_field = node not in self._callers and name not in self._attributes
            if is_field and not libraries.DESCRIPTION.search(name):
                self._link(owner, node)
            return
        for holder in holders:
            self._link(Slot("attribute", holder, name), node)

    def _enter(self, call: cst.Call, callee: Definition) -> None:
        if isinstance(callee, cst.ClassDef):
            self._link(Instance(callee), call)
            for constructor in self.classes.methods(callee, "__init__"):
                self._pass(call.args, constructor, bound=True)
            if not self.classes.methods(callee, "__init__"):
                # The class is a record, or uses an external base's constructor.
                for argument in call.args:
                    self._link(argument.value, Slot("arguments", callee))
                    self._link(argument.value, Slot(PASSED, call))
                self._link(Slot(PASSED, call), call)
            return
        functions: Sequence[Function] = (
            self.classes.methods(callee.of, *libraries.STEP_METHODS)
            if isinstance(callee, Instance)
            else [callee]
        )
        on_class = isinstance(call.func, cst.Attribute) and self.classes.named(call.func.value)
        for function in functions:
            bound = not on_class or "classmethod" in self.classes.decorators(function)
            self._pass(call.args, function, bound)
            for result in self._results[function]:
                if call in self._unpacked and _parts(result):
                    self._store(self._unpacked[call], result)
                else:
                    self._link(result, call)

    def _pass(self, arguments: Sequence[cst.Arg], function: Function, bound: bool) -> None:
        signature = function.params
        self._called.add(signature)
        positional = [*signature.posonly_params, *signature.params]
        positional = positional[1:] if bound and self.classes.receiver(function) else positional
        named = {each.name.value: each for each in (*positional, *signature.kwonly_params)}
        starred = False
        for index, argument in enumerate(arguments):
            starred |= argument.star == "*"
            receivers: list[object]
            if argument.keyword:
                receivers = [named.get(argument.keyword.value, signature.star_kwarg)]
            elif starred or argument.star:
                taken = {each.keyword.value for each in arguments if each.keyword}
                first = next(i for i, each in enumerate(arguments) if each.star or each.keyword)
                free = [p for p in named.values() if p not in positional[:first]]
                receivers = [p for p in free if p.name.value not in taken]
                receivers += [signature.star_arg, signature.star_kwarg]
            else:
                receivers = [positional[index] if index < len(positional) else signature.star_arg]
            for parameter in receivers:
                if isinstance(parameter, cst.Param):
                    self._link(argument.value, parameter)
                    self._share_contents(parameter.name, argument.value)

    def _add_outside_calls(self) -> None:
        calls = self.tree.all(cst.Call)
        self.outside_calls = {
            call
            for call in calls
            if not self.definitions(call.func)
            or self.paths(call.func)
            or any(map(self.is_container, self.definitions(call.func)))
        }
        for call in calls:
            if call in self.outside_calls:
                self._add_outside_call(call)
        self._propagate()
        for call in calls:
            if call in self.outside_calls:
                self._add_callbacks(call)

    def _add_outside_call(self, call: cst.Call) -> None:
        called = self.names.last_names(call.func)
        arguments = [argument.value for argument in call.args]
        if called & {"add_to_collection", "add_to_collections"}:
            for argument in arguments:
                self._link(argument, _COLLECTIONS)
        elif called & {"get_collection", "get_collection_ref"}:
            if not libraries.DESCRIPTION.search(self.tree.code(call)):
                self._link(_COLLECTIONS, call)
        elif "getattr" in called and len(arguments) > 1 and text_of(arguments[1]):
            self._read_attribute(call, arguments[0], text_of(arguments[1]))
        elif libraries.may_return_argument(self.paths(call.func), called):
            if called & libraries.HIGHER_ORDER - {"partial"}:
                del arguments[:1]  # The function is called, and not returned.
            if isinstance(call.func, cst.Attribute) and not self.classes.of_self(call.func.value):
                arguments.append(call.func.value)
            self._link(Slot(PASSED, call), call)
            for argument in arguments:
                self._link(argument, Slot(PASSED, call))

    def _add_callbacks(self, call: cst.Call) -> None:
        """Links the arguments of `map(f, xs)` or `partial(f, x)` to all parameters of `f`."""
        if not self.names.last_names(call.func) & libraries.HIGHER_ORDER or not call.args:
            return
        for callee in list(self.definitions(call.args[0].value)):
            functions: Sequence[Function] = []
            if isinstance(callee, cst.ClassDef):
                self._link(Instance(callee), call)
                functions = self.classes.methods(callee, "__init__")
            elif isinstance(callee, Function):
                functions = [callee]
            for function in functions:
                self._pass([a for a in call.args[1:] if a.keyword], function, bound=True)
                shifted = Slot("arguments", function)
                for argument in call.args[1:]:
                    if not argument.keyword:
                        self._link(argument.value, shifted)
                for parameter in function.params.params if self.sources(shifted) else ():
                    if parameter is not self.classes.receiver(function):
                        self._link(shifted, parameter)
                        self._link(parameter, shifted)
                for result in self._results[function]:
                    self._link(result, call)


def is_slot(place: Place, kind: str) -> bool:
    return isinstance(place, Slot) and place.kind == kind


def reachable(starts: Iterable[Place], onward: Callable[[Place], Iterable[Place]]) -> list[Place]:
    """The starts and every place that `onward` leads to, in breadth-first order."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for place in found:
        for following in onward(place):
            if following not in seen:
                seen.add(following)
                found.append(following)
    return found


_HOLDERS: tuple[type[cst.CSTNode], ...] = (
    *(cst.List, cst.Tuple, cst.Set, cst.Dict, cst.Subscript),
    *(cst.ListComp, cst.SetComp, cst.DictComp, cst.GeneratorExp),
    *(cst.IfExp, cst.BooleanOperation, cst.BinaryOperation),
)


def _held(node: cst.CSTNode) -> list[cst.BaseExpression]:
    match node:
        case cst.List() | cst.Tuple() | cst.Set() | cst.Dict():
            return [element.value for element in node.elements]
        case cst.ListComp() | cst.SetComp() | cst.GeneratorExp():
            return [node.elt]
        case cst.DictComp() | cst.Subscript(slice=[_]):  # `x[:, t]` can only be a new tensor.
            return [node.value]
        case cst.IfExp():
            return [node.body, node.orelse]
        case cst.BooleanOperation() | cst.BinaryOperation(operator=cst.Add() | cst.Multiply()):
            return [node.left, node.right]
    return []


def _parts(place: Place) -> list[cst.BaseExpression]:
    """The elements of a list or tuple literal, if it has no starred element."""
    if isinstance(place, cst.Tuple | cst.List) and all(
        isinstance(element, cst.Element) for element in place.elements
    ):
        return [element.value for element in place.elements]
    return []


def text_of(node: cst.BaseExpression) -> str:
    return node.raw_value if isinstance(node, cst.SimpleString) else ""
