"""Finds gradients that a loop cannot give: with respect to single steps, or of second order."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

import libcst as cst

from ...analysis import libraries
from ...analysis.value_graph import PASSED, Definition, Place, Slot, ValueGraph, is_slot, reachable
from .verdict import Assumption, Hazard, excerpt

# For each function, the position and keywords of what it differentiates with respect to.
_SOURCES: dict[str, tuple[int | str, ...]] = {
    "gradients": (1, "xs", "variables"),
    "gradient": (1, "sources"),
    "jacobian": (1, "sources", "inputs"),
    "batch_jacobian": (1, "source", "inp"),
    "hessians": (1, "xs"),
    "compute_gradients": (1, "var_list"),
    "get_gradients": (1, "params"),
    "minimize": (1, 2, "var_list"),
    "optimize_loss": ("variables",),
    "create_train_op": ("variables_to_train",),
    "add_loss": (),
}
_TARGETS = ("ys", "loss", "target", "total_loss", "output")
_HIDE_GRADIENTS = frozenset({"minimize", "optimize_loss", "create_train_op", "add_loss"})
_CUT_GRADIENTS = _HIDE_GRADIENTS | {"stop_gradient", "apply_gradients", "run", "eval", "numpy"}
_SUGGESTS_GRADIENT = re.compile(
    r"^(?!numpy|scipy|.*(clip|apply|average)).*(grad|jacobian|hessian|salienc)[^.]*$", re.I
)
_SECOND_ORDER = "a gradient of a gradient, which a loop cannot provide"

_Visit = tuple[Place, cst.Call | None]


class Gradients:
    def __init__(self, graph: ValueGraph) -> None:
        self._graph = graph
        self._tree = graph.tree
        self._names = graph.names
        self._calls: dict[cst.Call, set[str]] = {}
        """Each call that takes a gradient, with the names of the gradient functions it may call."""
        self._indirect: set[cst.Call] = set()
        """The calls made through a variable or a `partial`, whose arguments' roles are unknown."""
        self._find_calls()

    @cached_property
    def are_exposed(self) -> bool:
        """Whether the file obtains a gradient as a value, and does not only train with it."""
        return any(names - _HIDE_GRADIENTS for names in self._calls.values())

    def check(self, call: cst.Call, inputs: cst.BaseExpression) -> Iterator[Hazard | Assumption]:
        if self._second_order:
            yield self._second_order
        if taker := self._differentiated.get(call):
            yield Hazard(
                taker,
                "may take a gradient to single output steps, "
                "and slices of a loop's result feed no later step",
            )
        if taker := self._holders_of_sources.get(inputs):
            yield Hazard(
                taker, "may take a gradient to single input steps, which a loop reads as one"
            )
        yield from self._assumptions

    def check_padding(self, inputs: cst.BaseExpression) -> Iterator[Hazard]:
        """For a call with no lengths. Backpropagation through a loop visits unused steps too."""
        if self._calls and self._nans:
            for place in reachable([inputs], self._operands):
                if isinstance(place, cst.CSTNode) and place in self._nans:
                    yield Hazard(
                        place,
                        "may put NaN into the steps, and in a loop even an unused step passes it "
                        "to the gradient; give the call a `sequence_length`",
                    )

    @cached_property
    def _nans(self) -> set[cst.CSTNode]:
        named = [*self._tree.all(cst.Attribute), *self._tree.all(cst.Name)]
        return {
            *(n for n in named if self._names.path_of(n).lower() in ("numpy.nan", "math.nan")),
            *(s for s in self._tree.all(cst.SimpleString) if s.raw_value.lower() == "nan"),
        }

    def _find_calls(self) -> None:
        for kind in (cst.Name, cst.Attribute):
            for node in self._tree.all(kind):
                assert isinstance(node, cst.Name | cst.Attribute)
                parent = self._tree.parent(node)
                if isinstance(parent, cst.Attribute) or not (names := self._function_names(node)):
                    continue
                if isinstance(parent, cst.Call):
                    if parent in self._graph.outside_calls or self._is_any_method(node):
                        self._calls.setdefault(parent, set()).update(names)
                elif (
                    any(map(libraries.is_tensorflow, self._graph.paths(node)))
                    or "gradient" in names
                ):
                    self._find_indirect_calls(node, names)

    def _is_any_method(self, node: cst.BaseExpression) -> bool:
        """`opt.minimize` may be TensorFlow's even if the file has a method of that name."""
        return isinstance(node, cst.Attribute) and not self._graph.classes.of_self(node.value)

    def _function_names(self, node: cst.Name | cst.Attribute) -> set[str]:
        if isinstance(node, cst.Name) and not self._graph.paths(node):
            is_call = isinstance(self._tree.parent(node), cst.Call)
            return {node.value} & _SOURCES.keys() if is_call else set()
        if any(path.startswith(("numpy.", "scipy.")) for path in self._graph.paths(node)):
            return set()
        return self._names.last_names(node) & _SOURCES.keys()

    def _find_indirect_calls(self, reference: cst.BaseExpression, names: set[str]) -> None:
        for place in reachable([reference], self._graph.sinks):
            if not isinstance(place, cst.BaseExpression):
                continue
            parent = self._tree.parent(place)
            is_passed = isinstance(place, cst.Call) and place in self._graph.outside_calls
            for call in (place if is_passed else None, parent):
                if isinstance(call, cst.Call) and not self._function_names_of(call):
                    self._calls.setdefault(call, set()).update(names)
                    self._indirect.add(call)

    def _function_names_of(self, call: cst.Call) -> set[str]:
        return self._names.last_names(call.func) & _SOURCES.keys()

    def _sources(self, call: cst.Call) -> Iterator[cst.BaseExpression]:
        roles = {role for name in self._calls[call] for role in _SOURCES[name]}
        for index, argument in enumerate(call.args):
            role = argument.keyword.value if argument.keyword else index
            if role in roles or argument.star or (call in self._indirect and not argument.keyword):
                yield argument.value

    def _targets(self, call: cst.Call) -> list[cst.BaseExpression]:
        return [
            argument.value
            for index, argument in enumerate(call.args)
            if (argument.keyword.value in _TARGETS if argument.keyword else index == 0)
            or argument.star
        ]

    @cached_property
    def _differentiated(self) -> dict[Place, cst.Call]:
        """Every place that a gradient may be taken with respect to, and the call that takes it."""
        sources = [(call, list(self._sources(call))) for call in self._calls]
        for call in self._tree.all(cst.Call):
            paths = self._graph.paths(call.func)
            if any(_SUGGESTS_GRADIENT.search(p) and not libraries.is_tensorflow(p) for p in paths):
                sources.append((call, [argument.value for argument in call.args[1:]]))
        takers: dict[Place, cst.Call] = {}
        seen: set[_Visit] = set()
        for call, starts in sources:
            pending: list[_Visit] = [(start, None) for start in starts]
            while pending:
                if (visit := pending.pop()) not in seen:
                    seen.add(visit)
                    takers.setdefault(visit[0], call)
                    pending += self._behind(*visit)
        return takers

    def _behind(self, place: Place, entered: cst.Call | None) -> list[_Visit]:
        """The sources of a place, each with the call through which the search entered a helper.

        The search leaves a helper only through the arguments of that call, because one helper may
        be called with steps in one place and with weights in another.
        """
        sources = list(self._graph.sources(place))
        callee = self._graph.names.function(entered.func) if entered else None
        match place:
            case cst.Call() if place not in self._graph.outside_calls:
                entered = place
            case cst.Param() if entered and self._tree.parent(self._tree.parent(place)) is callee:
                given = {place.default, *(argument.value for argument in entered.args)}
                return [(source, None) for source in sources if source in given]
            case cst.Attribute() | Slot(kind="collections" | "attribute" | "any attribute"):
                entered = None  # It may hold what an earlier call left there.
            case cst.Name() if callee and not all(
                self._tree.contains(callee, each.node) for each in self._names.bindings(place)
            ):
                entered = None
        return [(source, entered) for source in sources]

    @cached_property
    def _holders_of_sources(self) -> dict[Place, cst.Call]:
        """Every place that may hold a tensor which a gradient is taken with respect to."""
        holders: dict[Place, cst.Call] = {}
        for source, taker in self._differentiated.items():
            if self._may_be_tensor(source):
                for place in reachable(
                    [source], lambda p: () if p in holders else self._holders(p)
                ):
                    holders.setdefault(place, taker)
        return holders

    def _holders(self, place: Place) -> Iterable[Place]:
        # An imported function is assumed to return a new tensor, not its argument.
        if isinstance(place, Slot) and is_slot(place, PASSED) and isinstance(place.owner, cst.Call):
            paths = self._graph.paths(place.owner.func)
            if any(
                not libraries.is_tensorflow(p) and not p.startswith("itertools.") for p in paths
            ):
                return ()
        return self._graph.sinks(place)

    def _may_be_tensor(self, place: Place) -> bool:
        if isinstance(place, cst.Subscript | cst.BinaryOperation):
            return True
        is_constant = isinstance(place, cst.BaseNumber | cst.BaseString | cst.Name | Definition)
        return not is_constant and self._graph.is_origin(place)

    @cached_property
    def _second_order(self) -> Hazard | None:
        cleared: set[Place] = set()
        circular = None
        for call, names in self._calls.items():
            if "hessians" in names:
                return Hazard(call, f"takes {_SECOND_ORDER}")
            behind = reachable(
                self._targets(call), lambda p: () if p in cleared else self._operands(p)
            )
            firsts = [p for p in behind if isinstance(p, cst.Call) and self._gives_gradients(p)]
            for first in firsts:
                where = self._tree.place(first)
                hazard = Hazard(call, f"may take {_SECOND_ORDER} (the first is on {where})")
                if first is not call:
                    return hazard
                # After `loss += penalty` a call seems to depend on itself. A later one is likelier.
                circular = hazard
            if not firsts:
                cleared.update(behind)
        return circular

    def _gives_gradients(self, call: cst.Call) -> bool:
        is_partial = "partial" in self._names.last_names(call.func)
        return not is_partial and bool(self._calls.get(call, set()) - _HIDE_GRADIENTS)

    def _operands(self, place: Place) -> Iterable[Place]:
        """The places that backpropagation from this place reaches next."""
        sources = list(self._graph.sources(place))
        match place:
            case cst.Call() if self._names.last_names(place.func) & _CUT_GRADIENTS:
                return sources if place not in self._graph.outside_calls else ()
            case cst.Call() if place not in self._graph.outside_calls:
                return sources
            case cst.Call() if "get_total_loss" in self._names.last_names(place.func):
                return [Slot("collections")]
            case cst.Attribute() if libraries.DESCRIPTION.search(place.attr.value):
                return sources
            case cst.Attribute():
                return [*sources, place.value]
            case cst.Arg():
                return [place.value]
            case cst.FunctionDef():
                return self._graph.results(place)
            case cst.ClassDef() | cst.Param() | cst.Name():
                return sources
            case cst.CSTNode():
                return [*sources, *place.children]
        return sources

    @cached_property
    def _assumptions(self) -> list[Assumption]:
        for place, taker in self._differentiated.items():
            if isinstance(place, cst.Param) and self._graph.is_origin(place):
                return [
                    Assumption(
                        f"assumed that {excerpt(place.name.value)}, which the gradient on "
                        f"{self._tree.place(taker)} gets from out of sight, holds no single steps"
                    )
                ]
        return []
