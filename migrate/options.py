"""What the user chose for a run. This module imports nothing heavy, so workers start quickly."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Options:
    """The choices that decide what a text is rewritten to.

    Attributes:
        target: Whose `npu_rnn` the rewritten code calls.
        unsafe_fixes: Whether fixes marked unsafe are applied rather than only advertised.
        select: The codes of the rules to run, or None for all of them.
    """

    target: Literal["tfnpu", "ascend"] = "tfnpu"
    unsafe_fixes: bool = False
    select: frozenset[str] | None = None

    def selects(self, code: str) -> bool:
        return self.select is None or code in self.select
