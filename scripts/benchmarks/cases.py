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

# The cells section: the shapes and the title of each cell, and the stacks that run them.
CELLS = {
    "lstm": ONE_OF_EACH,
    "gru": ONE_OF_EACH,
    "dropout": (Shape(35, 20, 200),),
    "layer-norm": ONE_OF_EACH,
    "own": ONE_OF_EACH,
}
CELL_TITLES = {
    "lstm": "BasicLSTMCell",
    "gru": "GRUCell",
    "dropout": "Two LSTMs with dropout",
    "layer-norm": "Layer-norm LSTM",
    "own": "A cell of one's own",
}
SESSION_STACKS = ("tf115", "tf_keras")


def variant(cell: str, stack: str) -> str:
    """What tells apart the rows of the cells section that share a `Case`."""
    return f"{CELL_TITLES[cell]} on {stack}"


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


# At batch 1, inference mostly times the call into TensorFlow, as the gru section shows.
LSTM_CASES = [
    *(Case(shape, False, True) for shape in SMALL + LARGE),
    *(Case(shape, False, False) for shape in SMALL + LARGE if shape.batch >= 16),
]

# The fit section: each layer is a row's variant.
FIT_LAYERS = ("LSTM", "GRU")
FIT_CASES = [Case(shape, ragged, True) for ragged in (False, True) for shape in ONE_OF_EACH]
