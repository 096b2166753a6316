"""Read, convert and write GRU weights."""

from .combining import stack
from .model import Activation, Direction, GRUWeights, WeightsError
from .reading import read, read_all
from .writing import write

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
