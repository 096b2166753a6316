"""Read, convert and write GRU weights."""

from ._src.weights.combining import stack
from ._src.weights.model import Activation, Direction, GRUWeights, WeightsError
from ._src.weights.reading import read, read_all
from ._src.weights.writing import write

__all__ = [
    "Activation",
    "Direction",
    "GRUWeights",
    "WeightsError",
    "read",
    "read_all",
    "stack",
    "write",
]
