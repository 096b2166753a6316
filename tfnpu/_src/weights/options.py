"""What the caller may state about a file, where its format does not record it."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from .model import KINDS, SIGMOID, TANH, Activation, WeightsError

TANH_ASSUMED = (
    "The file does not record the cell's activation. The default, tanh, is assumed. State another "
    "with --activation."
)


@dataclasses.dataclass(frozen=True)
class Options:
    """The `**options` of `read` and `write`. None means that the caller did not give one."""

    kind: str | None = None  # Which to read: "gru", "lstm", "rnn" or "all"
    gate_order: str | None = None  # "zrh" or "rzh", of Ascend's GRU
    depth: int | None = None  # These four give the sizes of cuDNN's flat buffer.
    units: int | None = None
    num_layers: int | None = None
    bidirectional: bool | None = None
    scope: str | None = None  # The prefix of the names in a written checkpoint or state dict
    steps: int | None = None  # These two size the lengths that Ascend's layer keeps in a variable.
    batch_size: int | None = None
    dtype: str | None = None  # Of a cuDNN buffer in a raw file
    activations: tuple[Activation, ...] | None = None  # The gates', the candidate's, the output's
    activation: Activation | None = None  # Short for all but the gates', which stay sigmoid
    clip: float | None = None  # These three are as in `LSTMWeights`.
    cell_clip: float | None = None
    projection_clip: float | None = None
    forget_bias: float | None = None  # What the cell that is read, or written, adds at run time
    cell: str | None = None  # The class that is read or written, such as "BasicLSTMCell"
    bias: bool = True  # Whether a written state dict has biases

    def __post_init__(self) -> None:
        if self.kind not in (None, "all", *KINDS):
            raise WeightsError(f"kind must be 'gru', 'lstm', 'rnn' or 'all', not {self.kind!r}.")
        if self.forget_bias is not None and not math.isfinite(self.forget_bias):
            raise WeightsError(f"forget_bias must be a finite number, not {self.forget_bias!r}.")
        if self.gate_order not in (None, "zrh", "rzh"):
            raise WeightsError(f"gate_order must be 'zrh' or 'rzh', not {self.gate_order!r}.")
        if self.dtype not in (None, "float16", "float32", "float64"):
            raise WeightsError(f"dtype must be float16, float32 or float64, not {self.dtype!r}.")
        sizes = ("depth", "units", "num_layers", "steps", "batch_size")
        for name in (*sizes, "clip", "cell_clip", "projection_clip"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise WeightsError(f"{name} must be a positive number, not {value!r}.")
        given: Any = self.activations
        if self.activation is not None:
            if given is not None:
                raise WeightsError("Give either activation or activations, not both.")
            given = (SIGMOID, self.activation)
        if given is not None:
            if isinstance(given, (str, Activation)) or len(given) not in (2, 3):
                raise WeightsError(
                    "activations must be a pair: the gates', then the candidate's. An LSTM's "
                    "output may add a third. For a single one, use activation."
                )
            parsed = (Activation._parse(each) if isinstance(each, str) else each for each in given)
            object.__setattr__(self, "activations", tuple(parsed))

    def activations_of(self, kind: str) -> Any:
        """The stated activations, or else the usual ones, as many as that kind has."""
        gates, *others = self.activations or (SIGMOID, TANH)
        by_kind = {"gru": (gates, others[0]), "lstm": (gates, others[0], others[-1])}
        return by_kind.get(kind, (others[0],))
