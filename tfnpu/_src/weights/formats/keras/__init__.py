"""Keras's `.keras`, `.weights.h5` and old `.h5` files. Reading never loads the model."""

from __future__ import annotations

import zipfile
from pathlib import Path

from ...model import GRUWeights, WeightsError
from ...options import Options
from . import from_config, from_shapes
from .files import open_keras_file
from .writer import write

__all__ = ["NAME", "SUFFIXES", "read", "recognises", "write"]

NAME = "keras"
SUFFIXES = (".keras", ".h5", ".hdf5")


def recognises(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        if file.read(4) == b"\x89HDF" or path.name.lower().endswith(SUFFIXES):
            return True
    try:
        with zipfile.ZipFile(path) as archive:
            return "model.weights.h5" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def read(path: Path, options: Options) -> list[GRUWeights]:
    with open_keras_file(path) as file:
        grus, left_over = from_config.read(file)
        grus += from_shapes.read(left_over, options)
    if not grus:
        found = "an LSTM, which has four gates, but no GRU" if file.has_lstm else "no built GRU"
        raise WeightsError(f"{str(path)!r} holds {found}. Only GRUs can be read.")
    return grus
