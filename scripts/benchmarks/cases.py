"""The sizes and kinds of work that are measured."""

from __future__ import annotations

from typing import Any, NamedTuple


class BenchmarkError(Exception):
    """A measurement cannot be made or trusted."""


class Shape(NamedTuple):
    steps: int
    batch: int
    units: int  # Also the width of the input.

    def __str__(self) -> str:
        return f"({self.steps}, {self.batch}, {self.units})"


SMALL = (Shape(100, 1, 128), Shape(100, 16, 64))
LARGE = (Shape(50, 64, 256), Shape(50, 128, 512))
ONE_OF_EACH = (SMALL[1], LARGE[0])


class Case(NamedTuple):
    shape: Shape
    ragged: bool
    training: bool

    @classmethod
    def of(cls, row: dict[str, Any]) -> Case:
        """The case of a row of results, in which `_asdict` put its fields."""
        return cls(Shape(*row["shape"]), row["ragged"], row["training"])

    @property
    def work(self) -> str:
        mode = "training" if self.training else "inference"
        return f"{mode}, {'ragged' if self.ragged else 'full'}"

    def __str__(self) -> str:
        return f"{self.shape} {self.work}"
