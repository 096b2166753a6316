"""Writes a path with the names that a file has, and adds the imports that it lacks."""

import ast
import itertools
from collections import defaultdict
from typing import NamedTuple

from ..base import new_homes
from ..base.api_names import is_below
from ..base.new_homes import V1
from .script import Script
from .symbols import Place
from .targets import Targets

_USUAL_NAMES = {
    V1: ("tf", "tf1"),
    "tensorflow": ("tensorflow",),
    new_homes.SLIM: (new_homes.SLIM,),
    "tfnpu.contrib": ("contrib", "tfnpu_contrib"),
}
# On one release or another, `from` cannot import the members of these.
_NOT_PACKAGES = (f"{V1}.layers.", f"{V1}.flags.", f"{V1}.app.flags")


class _Name(NamedTuple):
    name: str
    path: str
    place: Place


class Spelling:
    def __init__(self, script: Script, targets: Targets) -> None:
        self._symbols, self._targets = script.symbols, targets
        self.added: dict[ast.stmt, list[str]] = defaultdict(list)
        """The imports to add after each statement."""
        self._names = [
            _Name(binding.name, path, binding.place)
            for binding in script.symbols.bindings
            if (path := targets.of_binding(binding)) in _USUAL_NAMES
            and not (binding.value or binding.name == "*")
            and (path == V1 or not binding.is_borrowed)
        ]
        self._ambiguous = {n.name for n in self._names if not self._means_only(n.name, n.path)}

    def write(self, path: str, origin: Place, line: int | None = None) -> str:
        """The code for the path on a line that the import at `origin` serves, or just after it."""
        at_hand = [
            n for n in self._names if is_below(path, n.path) and self._holds(n, origin, line)
        ]
        root = next(root for root in (*_USUAL_NAMES, "keras", path) if is_below(path, root))
        # Only `tf` may lead to compat.v1. `tensorflow` is there for what compat.v1 lacks.
        at_hand = [each for each in at_hand if each.path == root or each.name == "tf"]
        best = max(at_hand, key=lambda each: len(each.path)) if at_hand else self._add(root, origin)
        return best.name + path.removeprefix(best.path)

    def _holds(self, name: _Name, origin: Place, line: int | None) -> bool:
        """Whether the name is sure to stand for its path there."""
        is_own = name.place.statement is origin.statement
        if name.name in self._ambiguous:
            return is_own and line is None
        return is_own or _always_precedes(name.place, line or origin.statement.lineno)

    def _add(self, path: str, origin: Place) -> _Name:
        usual = _USUAL_NAMES.get(path, (path.rpartition(".")[2],))
        numbered = (f"{usual[-1]}_{number}" for number in itertools.count(2))
        name = next(n for n in itertools.chain(usual, numbered) if self._is_free(n, path, origin))
        self.added[origin.statement].append(import_of(path, name))
        self._names.append(_Name(name, path, origin))
        return self._names[-1]

    def _is_free(self, name: str, path: str, origin: Place) -> bool:
        if name not in self._symbols.by_name:
            return not self._symbols.is_read(name)
        # In a function, a second import would make the name local.
        return origin.scope is self._symbols.top and self._means_only(name, path)

    def _means_only(self, name: str, path: str) -> bool:
        return name != "*" and all(
            binding.path and self._targets.of_binding(binding) in (path, "")
            for binding in self._symbols.by_name[name]
        )


def import_of(path: str, name: str) -> str:
    package, _, member = path.rpartition(".")
    if path == V1 or not package:
        return f"import {path}" if name == path else f"import {path} as {name}"
    return f"from {package} import {member}" + ("" if name == member else f" as {name}")


def can_be_imported(path: str) -> bool:
    return not path.startswith(_NOT_PACKAGES)


def _always_precedes(place: Place, line: int) -> bool:
    return place.statement is place.top and place.statement.lineno < line
