"""What is tried, and what can come of it."""

from __future__ import annotations

from typing import NamedTuple, Sequence

OK = "ok"
COARSE = "ok to 2 digits"
WRONG = "WRONG"
FAILED = "FAILED"
REFUSED = "refused"

# Errors relative to a tensor's largest value. A card may multiply in float16 or TensorFloat-32.
_FLOAT32_ERROR = 1e-4
_CARD_ERROR = 1e-2


class Account(NamedTuple):
    """A worker's device, such as "npu:0", and its lines on that and on the versions."""

    device: str
    text: str


class Case(NamedTuple):
    engine: str
    cell: str
    has_lengths: bool


class Measurement(NamedTuple):
    """How far a case was from the reference, and how long it took, in seconds."""

    engine: str  # The one that ran, which "auto" leaves open.
    output_error: float
    gradient_error: float
    first_run: float
    later_run: float

    def verdict(self, on_card: bool) -> str:
        def within(limit: float) -> bool:  # NaN is within none.
            return self.output_error <= limit and self.gradient_error <= limit

        if within(_FLOAT32_ERROR):
            return OK
        return COARSE if on_card and within(_CARD_ERROR) else WRONG


class Outcome(NamedTuple):
    """A verdict, with either the measurement or why there is none."""

    verdict: str
    measurement: Measurement | None = None
    reason: str = ""


def cases_of(engines: Sequence[str]) -> list[Case]:
    return [
        Case(engine, cell, has_lengths)
        for engine in engines
        for cell in ("GRU", "LSTM")
        for has_lengths in (False, True)
    ]
