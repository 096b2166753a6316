"""What a file, a checkpoint and a model in memory all come down to: a config, and arrays."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple, Sequence

from .cells import Group


class Paths(enum.Enum):
    """What the path of a group is made of."""

    # .keras and .weights.h5: attributes and class names, as in layers/gru_1/cell.
    CLASSES = enum.auto()
    # Plain .h5: the top-level layer, then the scope of the weights' names. The groups are in the
    # order of the stored weights.
    SCOPES = enum.auto()
    # Objects: attributes, layers' names and cells' positions, as in layers/encoder/cell/cells/0.
    NAMES = enum.auto()


class Saved(NamedTuple):
    groups: Sequence[Group]
    paths: Paths
    config: Any = None  # The model's, if it is known
    version: str | None = None  # Of the Keras that saved it, if it is known

    @property
    def keras_3(self) -> bool:
        return self.version is not None and int(self.version.split(".")[0]) >= 3
