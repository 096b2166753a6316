"""Limits the memory that reading a file can take, since its headers may claim any size."""

from __future__ import annotations

import functools
import operator
from pathlib import Path
from typing import Iterable

from ..model import WeightsError

# Trained weights hardly compress, so this is ample for compression and for tied weights.
_GROWTH = 20
_ALWAYS_ALLOWED = 16 << 20


class Budget:
    """The bytes that may still be read from one file, in proportion to its size on disk."""

    def __init__(self, path: Path) -> None:
        self._path, self._size = path, path.stat().st_size
        self._left = _GROWTH * self._size + _ALWAYS_ALLOWED

    def spend(self, name: str, shape: Iterable[int], item_size: int) -> None:
        """Count an array before reading it, and raise if it exceeds the budget."""
        claimed = functools.reduce(operator.mul, map(int, shape), item_size)
        self._left -= claimed
        if self._left < 0:
            raise WeightsError(
                f"{name!r} claims {claimed:,} bytes, more than the {self._size:,} of "
                f"{str(self._path)!r} can hold. The file is damaged: save it again, uncompressed."
            )
