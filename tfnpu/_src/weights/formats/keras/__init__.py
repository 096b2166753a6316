"""Keras's `.keras`, `.weights.h5` and old `.h5` files, and its layers and models in memory."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Any

from ...combining import with_notes
from ...model import Weights, WeightsError
from ...options import Options
from ...unreadable import Found
from . import files, objects
from .objects import recognises_object
from .reader import read_saved
from .writer import write

__all__ = ["NAME", "SUFFIXES", "read", "read_object", "recognises", "recognises_object", "write"]

NAME = "keras"
SUFFIXES = (".keras", ".h5", ".hdf5")


def recognises(path: Path) -> bool:
    if not path.is_file():
        return (path / files.WEIGHTS).is_file() and (path / files.CONFIG).is_file()
    with path.open("rb") as file:
        if file.read(4) == b"\x89HDF" or path.name.lower().endswith(SUFFIXES):
            return True
    try:
        with zipfile.ZipFile(path) as archive:
            return files.WEIGHTS in archive.namelist()
    except zipfile.BadZipFile:
        return False


def read(path: Path, options: Options) -> list[Found]:
    with files.open_keras_file(path) as saved:
        found = read_saved(saved, options)
    if not found:
        raise WeightsError(
            f"{str(path)!r} holds no built GRU, LSTM or SimpleRNN whose arrays have the names and "
            "shapes that Keras gives them."
        )
    sources = (str((path / files.WEIGHTS).absolute()),) if path.is_dir() else ()
    return [each._replace(sources=sources) if isinstance(each, Weights) else each for each in found]


def read_object(source: Any, options: Options) -> list[Found]:
    saved, notes = objects.as_saved(source)
    found = read_saved(saved, options)
    if not found:
        raise WeightsError(
            f"This {type(source).__name__} holds no built GRU, LSTM or SimpleRNN. A layer gets its "
            "weights when it is first called."
        )
    return [with_notes(each, *notes) if isinstance(each, Weights) else each for each in found]
