"""Turns a file's targets into edits: imports, dotted names and TensorFlow's two switches."""

import ast
import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterator

from ..base import new_homes
from ..base.api_names import is_below
from ..base.findings import Edit, Finding
from ..base.new_homes import V1
from ..base.options import NEW_HOME_CODE, RECIPE_CODE
from . import caveats, switches
from .script import Script
from .signs import short
from .spelling import Spelling, can_be_imported, import_of
from .symbols import Binding, Use
from .targets import REMOVED, Targets

_FROM = re.compile(r"from[\s\\]+(?P<module>[\w.]+)[\s\\]+import")
_DEFAULTS_DIFFER = (
    "assumed that tf.keras computes what your Keras did; if that was 2.3 or later, pass "
    'recurrent_activation="sigmoid" to each LSTM and GRU, since v1 defaults to "hard_sigmoid"'
)


def fixes(script: Script, targets: Targets) -> list[Finding]:
    """The findings of NPU201 and NPU202. Their fixes depend on one another."""
    found = _Rewrite(script, targets).findings()
    if found and script.role.moves_names:
        notes = (*found[0].notes, *caveats.of(script))
        found[0] = dataclasses.replace(found[0], notes=notes)
    return found


class _Rewrite:
    def __init__(self, script: Script, targets: Targets) -> None:
        self._script, self._targets = script, targets
        self._spelling = Spelling(script, targets)
        self._moving: dict[ast.stmt, list[Binding]] = defaultdict(list)
        for binding in script.symbols.bindings if script.role.moves_names else ():
            target = targets.of_binding(binding)
            if target != binding.path and (target == REMOVED or not binding.value):
                self._moving[binding.place.statement].append(binding)

    def findings(self) -> list[Finding]:
        script, added = self._script, self._spelling.added
        found = list(switches.pick_keras_2(script))
        if not script.role.moves_names:
            return found
        found += filter(None, map(self._rename, script.symbols.uses))
        later: dict[ast.stmt, list[str]] = defaultdict(list)
        for statement, bindings in self._moving.items():
            later[statement] += self._assignments(bindings)
        switched = switches.places_to_disable_v2(script, self._targets)
        for place in switched:
            later[place.statement].append(f"{self._spelling.write(switches.DISABLE_V2, place)}()")

        for statement, bindings in self._moving.items():
            found.append(self._restate(bindings, added.pop(statement, []) + later[statement]))
        for statement in (place.statement for place in switched):
            if statement not in self._moving:
                edit = script.after(statement, added.pop(statement, []) + later[statement])
                message = "disable_v2_behavior() can keep TensorFlow 1's behaviour"
                found.append(script.finding(statement, RECIPE_CODE, message, edit))
        if imports := [script.after(statement, lines) for statement, lines in added.items()]:
            found[-1] = dataclasses.replace(found[-1], fix=(*found[-1].fix, *imports))
        return found

    def _rename(self, use: Use) -> Finding | None:
        assert use.binding
        script, wish = self._script, self._targets.of_use(use)
        first, root = use.nodes[0], self._targets.of_binding(use.binding)
        if use.binding.name == "*":
            root += f".{first.id}"
        if wish in (REMOVED, root + use.rest):
            return None
        is_through_root = root == V1 and is_below(wish, V1)
        code = (
            first.id + wish.removeprefix(V1)
            if is_through_root
            else self._spelling.write(wish, use.origin, first.lineno)
        )
        # Leave the end that both share, which may be on another line.
        nodes = list(use.nodes)
        while len(nodes) > 1 and code.endswith(f".{nodes[-1].attr}"):
            code = code.rpartition(".")[0]
            nodes.pop()
        edit = Edit(*script.span(nodes[-1]), code)
        return script.finding(first, _code(use.path, wish), _message(use.path, wish), edit)

    def _assignments(self, bindings: list[Binding]) -> Iterator[str]:
        for binding in bindings:
            if not can_be_imported(target := self._targets.of_binding(binding)):
                yield f"{binding.name} = {self._spelling.write(target, binding.place)}"

    def _restate(self, bindings: list[Binding], more: list[str]) -> Finding:
        first = bindings[0]
        path, target = first.path or "", self._targets.of_binding(first)
        notes = (_DEFAULTS_DIFFER,) if is_below(path, "keras") and is_below(target, V1) else ()
        return self._script.finding(
            first.place.statement,
            _code(path, target),
            _message(path, target),
            *self._statement_edits(bindings, more),
            notes=notes if self._may_use_keras_rnns() else (),
        )

    def _may_use_keras_rnns(self) -> bool:
        return bool(re.search(r"\b(LSTM|GRU|ConvLSTM2D)(Cell)?\(", self._script.text))

    def _statement_edits(self, bindings: list[Binding], more: list[str]) -> list[Edit]:
        script, place = self._script, bindings[0].place
        statement = place.statement
        if bindings[0].is_borrowed:
            return [script.after(statement, [import_of(V1, "tf"), *more])]
        lines = self._imports(statement, bindings)
        if edit := self._new_module(statement, lines):
            return [edit, script.after(statement, more)] if more else [edit]
        if lines := list(dict.fromkeys(_joined(lines) + more)):
            return script.replace(statement, lines[0], lines[1:])
        stays = [each for each in place.block if each not in self._moving]
        is_needed = not stays and place.block[0] is statement and statement is not place.top
        return script.remove(place, block_survives=not is_needed)

    def _imports(self, statement: ast.stmt, bindings: list[Binding]) -> list[str]:
        """One import for each of the statement's names that is still imported."""
        moving, lines = {binding.alias: binding for binding in bindings}, []
        for alias in getattr(statement, "names", ()):
            if alias not in moving:
                source = getattr(statement, "module", None)
                lines.append(f"from {source} " * bool(source) + f"import {ast.unparse(alias)}")
            elif (target := self._targets.of_binding(moving[alias])) and alias.name == "*":
                lines.append(f"from {target} import *")
            elif target and can_be_imported(target):
                lines.append(import_of(target, moving[alias].name))
        return lines

    def _new_module(self, statement: ast.stmt, lines: list[str]) -> Edit | None:
        """Changes only the module of a `from` import, if that is enough, to keep its layout."""
        written = _FROM.match(self._script.text, self._script.span(statement)[0])
        if not (written and isinstance(statement, ast.ImportFrom) and lines):
            return None
        module = lines[0].split()[1]
        is_enough = lines == [f"from {module} import {ast.unparse(a)}" for a in statement.names]
        return Edit(*written.span("module"), module) if is_enough else None


def _joined(imports: list[str]) -> list[str]:
    """Joins the `from` imports of one module."""
    groups: dict[str, list[str]] = defaultdict(list)
    for line in imports:
        head, found, name = line.partition(" import ")
        groups[head + found].append(name)
    return [head + ", ".join(filter(None, names)) for head, names in groups.items()]


def _code(path: str, target: str) -> str:
    path = new_homes.without_v1(path)
    is_recipe = path == new_homes.without_v1(target) or new_homes.is_another_keras(path)
    return RECIPE_CODE if is_recipe else NEW_HOME_CODE


def _message(path: str, target: str) -> str:
    if target == REMOVED:
        return f"{short(path)} is no longer needed"
    if target == new_homes.without_v1(path):
        return f"{short(path)} can be reached outside compat.v1, which lacks it"
    if new_homes.without_v1(target) == new_homes.without_v1(path):
        return f"{short(path)} can come from {V1}"
    return f"{short(path)} can become {short(target)}"
