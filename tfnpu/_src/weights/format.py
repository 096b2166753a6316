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

`path` is a `Path`. `read` applies `options.activations` where the file leaves them open.
All failures are a WeightsError, and a format's library is imported only through `require`.
"""

from __future__ import annotations

import dataclasses
import importlib
import math
from types import ModuleType
from typing import Iterable

from .model import Activation, GRUWeights, WeightsError


@dataclasses.dataclass(frozen=True)
class Options:
    """Facts that some formats do not record. None means that the user has not said."""

    gate_order: str | None = None  # "zrh" or "rzh", of Ascend's arrays
    depth: int | None = None  # These four give the sizes of cuDNN's flat buffer.
    units: int | None = None
    num_layers: int | None = None
    bidirectional: bool | None = None
    scope: str | None = None  # The prefix of the names in a written checkpoint or state dict
    dtype: str | None = None  # Of a cuDNN buffer in a raw file
    activations: tuple[Activation, Activation] | None = None  # The gates' and the candidate's
    clip: float | None = None

    def __post_init__(self) -> None:
        if self.gate_order not in (None, "zrh", "rzh"):
            raise WeightsError(f"gate_order must be 'zrh' or 'rzh', not {self.gate_order!r}.")
        if self.dtype not in (None, "float16", "float32", "float64"):
            raise WeightsError(f"dtype must be float16, float32 or float64, not {self.dtype!r}.")
        for name in ("depth", "units", "num_layers", "clip"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise WeightsError(f"{name} must be a positive number, not {value!r}.")
        if self.activations is not None:
            if isinstance(self.activations, (str, Activation)) or len(self.activations) != 2:
                raise WeightsError("activations must be a pair: the gates', then the candidate's.")
            given: Iterable[Activation | str] = self.activations
            pair = (Activation._parse(each) if isinstance(each, str) else each for each in given)
            object.__setattr__(self, "activations", tuple(pair))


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


def require_forward(gru: GRUWeights, target: str) -> None:
    if gru.backwards:
        raise WeightsError(f"{gru.name!r} runs backwards, which {target} cannot. ONNX can.")


def require_one_width(gru: GRUWeights, target: str) -> None:
    if len(set(gru.units)) > 1:
        raise WeightsError(
            f"The layers of {gru.name!r} have {gru.units} units, but those of {target} are all "
            "equally wide. Keras and ONNX hold such a stack."
        )
