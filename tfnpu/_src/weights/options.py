"""What the caller may state about a file, where its format does not record it."""

from __future__ import annotations

import dataclasses
import math
from typing import Iterable

from .model import Activation, WeightsError


@dataclasses.dataclass(frozen=True)
class Options:
    """The `**options` of `read` and `write`. None means that the caller did not give one."""

    gate_order: str | None = None  # "zrh" or "rzh", of Ascend's arrays
    depth: int | None = None  # These four give the sizes of cuDNN's flat buffer.
    units: int | None = None
    num_layers: int | None = None
    bidirectional: bool | None = None
    scope: str | None = None  # The prefix of the names in a written checkpoint or state dict
    steps: int | None = None  # These two size the lengths that Ascend's layer keeps in a variable.
    batch_size: int | None = None
    dtype: str | None = None  # Of a cuDNN buffer in a raw file
    activations: tuple[Activation, Activation] | None = None  # The gates' and the candidate's
    clip: float | None = None

    def __post_init__(self) -> None:
        if self.gate_order not in (None, "zrh", "rzh"):
            raise WeightsError(f"gate_order must be 'zrh' or 'rzh', not {self.gate_order!r}.")
        if self.dtype not in (None, "float16", "float32", "float64"):
            raise WeightsError(f"dtype must be float16, float32 or float64, not {self.dtype!r}.")
        for name in ("depth", "units", "num_layers", "clip", "steps", "batch_size"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise WeightsError(f"{name} must be a positive number, not {value!r}.")
        if self.activations is not None:
            if isinstance(self.activations, (str, Activation)) or len(self.activations) != 2:
                raise WeightsError("activations must be a pair: the gates', then the candidate's.")
            given: Iterable[Activation | str] = self.activations
            pair = (Activation._parse(each) if isinstance(each, str) else each for each in given)
            object.__setattr__(self, "activations", tuple(pair))
