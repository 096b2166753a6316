"""The user's options for a run. This module imports nothing slow, so workers start quickly."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

ADAPTER_IMPORT_CODE = "NPU104"
PLACEMENT_CODES = frozenset({"NPU101", "NPU102", "NPU103", ADAPTER_IMPORT_CODE})
DYNAMIC_RNN_CODES = frozenset({"NPU011", "NPU012"})
RECIPE_CODE, NEW_HOME_CODE, OBSTACLE_CODE, MIXED_CODE = "NPU201", "NPU202", "NPU203", "NPU204"
TF2_CODES = frozenset({RECIPE_CODE, NEW_HOME_CODE, OBSTACLE_CODE, MIXED_CODE})
OPT_IN_CODES = PLACEMENT_CODES | DYNAMIC_RNN_CODES | TF2_CODES
"""The rules that run only under their flag, or when selected by code."""


@dataclass(frozen=True)
class Role:
    """What `--tf2` is to do with a file, given the files that run with it. By default, nothing.

    Attributes:
        picks_keras_2: Whether it sets TF_USE_LEGACY_KERAS.
        moves_names: Whether it is TensorFlow 1 code, or runs with such code.
        imports_v1: Whether its `tensorflow` is known to mean TensorFlow 1.
        disables_v2: Whether it calls `disable_v2_behavior`.
        keras_stays_for: The name, if any, for which the `keras` package cannot become `tf.keras`.
        slim_stays_for: The name, if any, for which contrib's layers cannot become tf_slim's.
        is_tf2: Whether it is TensorFlow 2 code, or runs with such code.
        conflict: Why it is left alone in a project that mixes the two, if that needs attention.
    """

    picks_keras_2: bool = False
    moves_names: bool = False
    imports_v1: bool = False
    disables_v2: bool = False
    keras_stays_for: str = ""
    slim_stays_for: str = ""
    is_tf2: bool = False
    conflict: str = ""

    @property
    def has_work(self) -> bool:
        return self.picks_keras_2 or bool(self.conflict)


@dataclass(frozen=True)
class Options:
    """The choices that decide what a text is rewritten to.

    Attributes:
        target: Whose `npu_rnn` the rewritten code calls.
        unsafe_fixes: Whether fixes marked unsafe are applied rather than only advertised.
        select: The codes of the rules to run, or None for all that need no flag.
        taken_by_importers: The names that other files of the run may take from this one, or None
            if none of them imports it.
        role: The file's part in its project, or None to judge it alone.
    """

    target: Literal["tfnpu", "ascend"] = "tfnpu"
    unsafe_fixes: bool = False
    select: frozenset[str] | None = None
    taken_by_importers: frozenset[str] | None = None
    role: Role | None = None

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
