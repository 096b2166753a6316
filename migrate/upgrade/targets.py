"""Decides what each import, alias and dotted name of a file should stand for afterwards."""

from typing import Any

from ..base import new_homes
from ..base.api_names import is_below, listed
from ..base.new_homes import V1
from ..base.options import NEW_HOME_CODE, RECIPE_CODE
from .script import Script
from .symbols import Binding, Use

REMOVED = ""
"""The target of a binding that nothing needs any more."""


class Targets:
    def __init__(self, script: Script) -> None:
        self._script = script
        self._of_binding: dict[Binding, str] = {}

    def of_use(self, use: Use) -> str:
        if use.defines and use.defines.path == use.path:
            return self.of_binding(use.defines)
        return self._of_path(use.path, use.nodes[0])

    def of_binding(self, binding: Binding) -> str:
        if binding not in self._of_binding:
            self._of_binding[binding] = binding.path or ""  # A circle of aliases ends here.
            self._of_binding[binding] = self._decide(binding, binding.path or "")
        return self._of_binding[binding]

    def stays_for(self, path: str) -> str:
        """The name, if any, that keeps this one in its library although it has a new home."""
        role = self._script.role
        if is_below(path, "keras") and new_homes.home_in_keras(path):
            return role.keras_stays_for
        is_slim = is_below(new_homes.home(path) or "", new_homes.SLIM)
        return role.slim_stays_for if is_slim and new_homes.may_share_arg_scopes(path) else ""

    def has_other_users(self, binding: Binding) -> bool:
        """Whether code that is out of sight may use the binding."""
        symbols, taken = self._script.symbols, self._script.facts.taken_by_importers
        if binding.name == "*":
            return bool(symbols.unbound or taken)
        is_taken = binding.place.scope is symbols.top and binding.name in (taken or ())
        return is_taken or binding.has_hidden_uses

    def _of_path(self, written: str, node: Any) -> str:
        script, path = self._script, new_homes.without_v1(written)
        follows_recipe = script.role.moves_names and script.allows(RECIPE_CODE, node)
        if self.stays_for(path):
            return path
        if home := new_homes.home(path):
            return new_homes.in_v1(home) if script.allows(NEW_HOME_CODE, node) else path
        # Code that tests the version may use a name that only TensorFlow 2 has.
        means_v1 = script.role.imports_v1 and not listed(path, "tf2_only")
        is_v1 = path != written or (follows_recipe and means_v1)
        path = (follows_recipe and new_homes.home_in_keras(path)) or path
        return new_homes.in_v1(path) if is_v1 else path

    def _decide(self, binding: Binding, path: str) -> str:
        statement = binding.place.statement
        target = self._of_path(path, statement)
        wishes = [(use, wish) for use in binding.uses if (wish := self.of_use(use))]
        if path == "tensorflow":
            # What compat.v1 lacks needs a name for the whole package. That is never `tf`, which
            # another file's star import could replace.
            needs_all = any(not is_below(wish, V1) for _, wish in wishes)
            return path if needs_all and binding.name not in ("tf", "*") else target
        if is_below(new_homes.in_v1(new_homes.without_v1(path)), V1):  # A public name.
            return target
        if any(wish == new_homes.without_v1(use.path) for use, wish in wishes):
            return new_homes.without_v1(path)
        if target != new_homes.without_v1(path) or self.has_other_users(binding):
            return target
        if not self._script.allows(NEW_HOME_CODE, statement):
            return target
        if binding.name != "*" and (module := _common_module(wishes)):
            return module
        is_spent = bool(binding.uses)
        return REMOVED if is_spent or new_homes.is_only_python(path) else target


def _common_module(wishes: list[tuple[Use, str]]) -> str | None:
    """The one module that has everything that is used of an old one, under the same names."""
    if not all(wish.endswith(use.rest) for use, wish in wishes):
        return None
    modules = {wish.removesuffix(use.rest) for use, wish in wishes}
    # `tf` and `tf.nn` under the name of an old module would mislead the reader.
    return modules.pop() if len(modules) == 1 and not modules & {V1, f"{V1}.nn"} else None
