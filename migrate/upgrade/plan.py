"""Everything that a `--tf2` rule can ask about one file."""

from functools import cached_property

from ..base.findings import Finding
from ..base.options import Options
from ..base.project_facts import ProjectFacts
from . import rewrite
from .script import Script
from .targets import Targets


class Plan:
    def __init__(self, text: str, options: Options, facts: ProjectFacts) -> None:
        self.script = Script(text, options, facts)
        self.targets = Targets(self.script)

    @cached_property
    def fixes(self) -> list[Finding]:
        return rewrite.fixes(self.script, self.targets)
