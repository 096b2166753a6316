"""The user's options for a run. This module imports nothing slow, so workers start quickly."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

ADAPTER_IMPORT_CODE = "NPU104"
PLACEMENT_CODES = frozenset({"NPU101", "NPU102", "NPU103", ADAPTER_IMPORT_CODE, "NPU105"})
DYNAMIC_RNN_CODES = frozenset({"NPU011", "NPU012"})
RECIPE_CODE, NEW_HOME_CODE, OBSTACLE_CODE, MIXED_CODE = "NPU201", "NPU202", "NPU203", "NPU204"
TF2_CODES = frozenset({RECIPE_CODE, NEW_HOME_CODE, OBSTACLE_CODE, MIXED_CODE})
OPT_IN_CODES = PLACEMENT_CODES | DYNAMIC_RNN_CODES | TF2_CODES
"""The rules that run only under their flag, or when selected by code."""


@dataclass(frozen=True)
class Options:
    """The choices that decide what a text is rewritten to.

    Attributes:
        target: Whose `npu_rnn` the rewritten code calls.
        unsafe_fixes: Whether fixes marked unsafe are applied rather than only advertised.
        select: The codes of the rules to run, or None for all that need no flag.
    """

    target: Literal["tfnpu", "ascend"] = "tfnpu"
    unsafe_fixes: bool = False
    select: frozenset[str] | None = None

    @property
    def places_devices(self) -> bool:
        return any(map(self.selects, PLACEMENT_CODES))

    @property
    def moves_dynamic_rnn(self) -> bool:
        return any(map(self.selects, DYNAMIC_RNN_CODES))

    @property
    def moves_to_tf2(self) -> bool:
        return any(map(self.selects, TF2_CODES))

    def selects(self, code: str) -> bool:
        return code not in OPT_IN_CODES if self.select is None else code in self.select
