"""The rules. Each is a module, explained by its docstring and listed here."""

from collections.abc import Iterator
from typing import Protocol

from ..findings import Finding
from ..module import Module
from . import static_bidirectional_rnn, static_rnn


class Rule(Protocol):
    CODE: str
    """Never changed or reused: users filter on it."""

    def check(self, module: Module) -> Iterator[Finding]: ...


RULES: tuple[Rule, ...] = (static_rnn, static_bidirectional_rnn)
