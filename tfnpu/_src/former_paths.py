"""Keeps the pickles of tfnpu 0.1.0 loading. A pickle names a class by its module's path."""

from __future__ import annotations

import sys

from .cells import gru_cell
from .layers import gru


def register() -> None:
    sys.modules["tfnpu._src.cell"] = gru_cell
    sys.modules["tfnpu._src.layer"] = gru
