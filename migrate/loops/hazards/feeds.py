"""Finds feeds that rely on each step having tensors of its own.

Unrolled, a fed output or state replaces the very tensor that later ops read, and an early output
needs only the early inputs. A loop takes all its steps at once, and its results are copies.
"""

from collections.abc import Iterator
from functools import cached_property

import libcst as cst

from ...analysis.value_graph import Place, ValueGraph, reachable
from .verdict import Hazard

# The position of the feed in each method that takes one.
_FEED_POSITIONS = {"run": 1, "eval": 0, "partial_run": 2, "make_callable": 1}
_FEED_KEYWORDS = ("feed_dict", "feed_list", "feeds")


class Feeds:
    def __init__(self, graph: ValueGraph) -> None:
        self._graph = graph
        self._tree = graph.tree

    def check(self, call: cst.Call, inputs: cst.BaseExpression) -> Iterator[Hazard]:
        if key := self.fed.get(call):
            yield Hazard(
                key, "may feed an output or the last state, which a loop's other results ignore"
            )
        if self._keys and (feed := self._feed_of_some(self._placeholders(inputs))):
            yield Hazard(feed, "may feed only some of the steps, and a loop needs them all")

    @cached_property
    def fed(self) -> dict[Place, cst.BaseExpression]:
        """Every place whose tensor may be fed, with the key that feeds it."""
        fed: dict[Place, cst.BaseExpression] = {}
        for key in self._keys:
            for place in reachable([key], lambda p: () if p in fed else self._graph.sources(p)):
                fed.setdefault(place, key)
        return fed

    def _feed_of_some(self, steps: set[Place]) -> cst.CSTNode | None:
        if not steps:
            return None
        for key in self._keys:
            match key:
                case cst.Subscript(slice=[cst.SubscriptElement(slice=part)]):
                    is_fixed = isinstance(part, cst.Slice) or (
                        isinstance(part, cst.Index) and isinstance(part.value, cst.Integer)
                    )
                    if is_fixed and self._placeholders(key.value) & steps:
                        return key
        for feed in self._feeds if len(steps) > 1 else ():
            if isinstance(feed, cst.Dict):
                given = {each for key in _keys_of(feed) for each in self._placeholders(key)}
                if given & steps and steps - given:
                    return feed
        return None

    def _placeholders(self, node: cst.BaseExpression) -> set[Place]:
        return {
            origin
            for origin in self._graph.origins(node)
            if isinstance(origin, cst.Call)
            and "placeholder" in self._graph.names.last_names(origin.func)
        }

    @cached_property
    def _feeds(self) -> list[Place]:
        """Every place that may hold a feed or a part of one."""
        arguments = []
        for call in self._tree.all(cst.Call):
            method = call.func.attr.value if isinstance(call.func, cst.Attribute) else ""
            for position, argument in enumerate(call.args):
                role = argument.keyword.value if argument.keyword else position
                if role in (*_FEED_KEYWORDS, _FEED_POSITIONS.get(method)):
                    arguments.append(argument.value)
        return reachable(arguments, self._graph.sources)

    @cached_property
    def _keys(self) -> list[cst.BaseExpression]:
        keys = [key for place in self._feeds for key in _keys_of(place)]
        feeds = set(self._feeds)
        for target in self._tree.all(cst.AssignTarget):
            match target.target:
                case cst.Subscript(
                    value=holder, slice=[cst.SubscriptElement(slice=cst.Index(value=key))]
                ) if feeds.intersection(self._graph.sources(holder)):
                    keys.append(key)
        # A tensor may also be fed by its name.
        return [
            key.value if isinstance(key, cst.Attribute) and key.attr.value == "name" else key
            for key in keys
        ]


def _keys_of(place: Place) -> list[cst.BaseExpression]:
    match place:
        case cst.Dict():
            return [each.key for each in place.elements if isinstance(each, cst.DictElement)]
        case cst.DictComp():
            return [place.key]
        case cst.Call(
            func=cst.Name("dict") | cst.Attribute(attr=cst.Name("update")),
            args=[cst.Arg(value=cst.Call(func=cst.Name("zip"), args=[first, _]))],
        ):
            return [first.value]
    return []
