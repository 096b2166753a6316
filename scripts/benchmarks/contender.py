"""One implementation, ready to run, and the check that it computes what the others do."""

from __future__ import annotations

from typing import Any, Callable, Mapping, NamedTuple, Sequence

import numpy as np

from .cases import BenchmarkError

TOLERANCE = 2e-4  # Of an array's largest value. Float32 sums differ with their order.


class Contender(NamedTuple):
    """An implementation with its weights and inputs in place.

    Attributes:
        run: The timed call.
        read: Turns its result into arrays in the problem's layout: the outputs and, in training,
            the gradients of the inputs and of each weight.
        run_without_dropout: What is checked in place of `run`, if that draws random numbers.
    """

    run: Callable[[], Any]
    read: Callable[[Any], Sequence[Any]]
    run_without_dropout: Callable[[], Any] | None = None

    def result(self) -> Sequence[Any]:
        return self.read((self.run_without_dropout or self.run)())


def check_agreement(results: Mapping[str, Sequence[Any]], reference: str) -> None:
    """Raise `BenchmarkError` unless all results match those of `reference`."""
    expected = results[reference]
    for name, arrays in results.items():
        if [array.shape for array in arrays] != [array.shape for array in expected]:
            raise BenchmarkError(f"{name} and {reference} return arrays of different shapes.")
        for index, (got, wanted) in enumerate(zip(arrays, expected)):
            error = np.abs(got - wanted).max()
            if not error <= TOLERANCE * np.abs(wanted).max():  # NaN fails too.
                part = ("outputs", "input gradients", "weight gradients")[min(index, 2)]
                raise BenchmarkError(
                    f"The {part} of {name} differ from those of {reference} by {error:.2g}, so "
                    "their times cannot be compared."
                )
