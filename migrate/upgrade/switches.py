"""Places the two switches of TensorFlow's recipe, each where it takes effect first."""

import ast
import sys
from collections.abc import Iterator

from ..base import known_names, new_homes
from ..base.findings import Finding
from ..base.options import RECIPE_CODE
from .script import Script
from .symbols import Place, modules_of
from .targets import Targets

DISABLE_V2 = f"{new_homes.V1}.disable_v2_behavior"

_VARIABLE = "TF_USE_LEGACY_KERAS"
_NEVER_LOAD_TENSORFLOW = sys.stdlib_module_names | set(known_names.PLAIN_LIBRARIES)


def pick_keras_2(script: Script) -> Iterator[Finding]:
    """Sets the variable above the first import that could load TensorFlow, which reads it once."""
    symbols = script.symbols
    first = next((place for place in symbols.imports if _may_load_tensorflow(place)), None)
    if not (first and script.role.picks_keras_2 and script.allows(RECIPE_CODE, first.statement)):
        return
    if _is_set_before(script, first.statement):
        return
    bound = symbols.top.bindings.get("os", [])
    is_module = all(b.alias and b.alias.name.partition(".")[0] == "os" for b in bound)
    name = "os" if is_module else "_os"
    lines = [f'{name}.environ["{_VARIABLE}"] = "1"']
    is_there = any(
        b.place.statement is b.place.top and b.place.top.lineno < first.top.lineno for b in bound
    )
    if not (is_module and is_there):
        lines.insert(0, "import os" if is_module else "import os as _os")
    message = f"{_VARIABLE} can select Keras 2 before TensorFlow is loaded"
    yield script.finding(first.statement, RECIPE_CODE, message, script.before(first.top, lines))


def places_to_disable_v2(script: Script, targets: Targets) -> list[Place]:
    """The imports after which to call it, so that it runs before any other use of TensorFlow."""
    symbols = script.symbols
    calls = [u for u in symbols.uses if new_homes.in_v1(new_homes.without_v1(u.path)) == DISABLE_V2]
    # A call in a function does not serve the code around it, unless the import is in there too.
    scopes = {symbols.top, *(binding.place.scope for binding in symbols.bindings if binding.alias)}
    is_there = any(call.place.scope in scopes for call in calls)
    if is_there or (calls and not script.role.imports_v1) or not script.role.disables_v2:
        return []
    bindings = [
        binding
        for binding in symbols.bindings
        if not binding.value
        and (script.role.imports_v1 or not binding.is_borrowed)
        and script.allows(RECIPE_CODE, binding.place.statement)
    ]
    if not bindings:
        return []
    # The call reads best after the import of `tf`, unless TensorFlow is used before that.
    first_use = min((use.nodes[0].lineno for use in symbols.uses), default=sys.maxsize)
    for binding in bindings:
        place = binding.place
        is_early = place.statement is place.top and place.statement.lineno <= first_use
        if is_early and targets.of_binding(binding) in (new_homes.V1, "tensorflow"):
            return [place]

    # Otherwise each block that imports TensorFlow needs the call, until one that always runs.
    places: list[Place] = []
    for place in (binding.place for binding in bindings):
        if not any(place.block is earlier.block for earlier in places):
            places.append(place)
        if place.statement is place.top:
            break
    return places


def _may_load_tensorflow(place: Place) -> bool:
    packages = {module.partition(".")[0] for module in modules_of(place.statement)}
    return not packages <= _NEVER_LOAD_TENSORFLOW


def _is_set_before(script: Script, statement: ast.stmt) -> bool:
    for earlier in script.symbols.tree.body:
        if earlier.lineno > statement.lineno:
            break
        match earlier:
            case ast.Assign(
                targets=[ast.Subscript(slice=ast.Constant(value=key))], value=ast.Constant(value=on)
            ) | ast.Expr(ast.Call(args=[ast.Constant(value=key), ast.Constant(value=on)])):
                if key == _VARIABLE and on in ("1", "true", "True"):
                    return True
    return False
