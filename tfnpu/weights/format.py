"""What a format's module provides, and what it may be told.

A format is one module in `formats/` with:

    NAME: str                     its name, for `format=` and the command's flags
    SUFFIXES: tuple[str, ...]     the endings, in lower case, of a target that is written in it
    recognises(path) -> bool      whether an existing source is in it; cheap, and imports nothing
    read(path, options) -> list[GRUWeights]
                                  every GRU in the file; with none, a WeightsError that says what
                                  the file holds instead, such as an LSTM
    write(gru, path, options) -> list[str]
                                  writes `path`, and perhaps siblings, in an empty draft folder;
                                  returns what the written file does not record

All failures are a WeightsError, and a format's library is imported only through `require`.
"""

from __future__ import annotations

import dataclasses
import importlib
from types import ModuleType

from .model import WeightsError


@dataclasses.dataclass(frozen=True)
class Options:
    """Facts that some formats do not record. None means that the user has not said."""

    gate_order: str | None = None  # "zrh" or "rzh", of Ascend's arrays
    depth: int | None = None  # These four give the sizes of cuDNN's flat buffer.
    units: int | None = None
    num_layers: int | None = None
    bidirectional: bool | None = None
    scope: str | None = None  # The prefix of the names in a written checkpoint or state dict


def require(library: str, extra: str) -> ModuleType:
    """Import a format's own library, or say how to install it."""
    try:
        return importlib.import_module(library)
    except ImportError as error:
        package = library.partition(".")[0]
        raise WeightsError(
            f"This format needs {package} ({error}). Install it with: pip install {package}, "
            f'or in the tfnpu checkout: pip install ".[{extra}]"'
        ) from error
