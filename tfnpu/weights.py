"""Read, convert and write the weights of GRUs, LSTMs and plain RNNs."""

from ._src.weights.combining import stack
from ._src.weights.model import (
    Activation,
    Direction,
    GRUWeights,
    LSTMDirection,
    LSTMWeights,
    RNNWeights,
    WeightsError,
)
from ._src.weights.reading import read, read_all
from ._src.weights.writing import write

__all__ = [
    "Activation",
    "Direction",
    "GRUWeights",
    "LSTMDirection",
    "LSTMWeights",
    "RNNWeights",
    "WeightsError",
    "read",
    "read_all",
    "stack",
    "write",
]
