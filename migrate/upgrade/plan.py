"""Everything that a `--tf2` rule can ask about one file."""

from functools import cached_property

from ..base.findings import Finding
from ..base.options import Options
from . import rewrite
from .script import Script
from .targets import Targets


class Plan:
    def __init__(self, text: str, options: Options) -> None:
        self.script = Script(text, options)
        self.targets = Targets(self.script)

    @cached_property
    def fixes(self) -> list[Finding]:
        return rewrite.fixes(self.script, self.targets)
