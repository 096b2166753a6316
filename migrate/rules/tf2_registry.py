"""The rules of `--tf2`. They are apart from the others so that they can run without libcst."""

from collections.abc import Iterator
from typing import Protocol

from ..base.findings import Finding
from ..upgrade.plan import Plan
from . import mixed_versions, new_home, tf2_obstacle, tf2_recipe


class Rule(Protocol):
    CODE: str

    def check(self, plan: Plan) -> Iterator[Finding]: ...


RULES: tuple[Rule, ...] = (tf2_recipe, new_home, tf2_obstacle, mixed_versions)
