"""The seeded numbers that every contender of a case is given."""

from __future__ import annotations

from typing import Any

import numpy as np

from .cases import Case

# Keras's order of the gates' columns, a letter for each. "c" is the candidate.
_GATES = {"gru": "zrc", "lstm": "ifco"}


class Problem:
    """Time-major data, and the weights of a GRU or an LSTM in Keras's layout.

    Attributes:
        lengths: `[batch]`, or None for full rows.
        upstream: The gradient of the outputs, from which training starts.
        weights: The kernel, the recurrent kernel and the rows of biases: a GRU's two, or one.
    """

    def __init__(self, case: Case, kind: str = "gru") -> None:
        self.case, self.kind = case, kind
        steps, batch, units = case.shape
        self._random = np.random.default_rng(0)
        # The weights come first, so that cases which differ only in T share them.
        heights, width = (units, units, 2 if kind == "gru" else 1), len(_GATES[kind]) * units
        self.weights = [self.random_weight((height, width)) for height in heights]
        self.inputs = self._random.standard_normal(case.shape, dtype=np.float32)
        self.upstream = self._random.standard_normal(case.shape, dtype=np.float32)
        self.lengths: Any = None
        if case.ragged:
            # One draw from each of `batch` equal parts of 1..T: uniform, without a lucky mean.
            draws = (self._random.permutation(batch) + self._random.random(batch)) / batch
            self.lengths = (1 + draws * steps).astype(np.int32)

    def random_weight(self, shape: tuple[int, ...]) -> Any:
        bound = self.case.shape.units**-0.5
        return self._random.uniform(-bound, bound, shape).astype(np.float32)

    def mask(self) -> Any:
        """The lengths as Keras takes them, `[batch, T]`, or None for full rows."""
        return np.arange(len(self.inputs)) < self.lengths[:, None] if self.case.ragged else None

    def weights_in(self, gates: str) -> list[Any]:
        """The weights with their columns in another order of the gates."""
        return [reorder(weight, _GATES[self.kind], gates) for weight in self.weights]

    def from_order(self, gates: str, weight: Any) -> Any:
        """Undo `weights_in` for a weight or its gradient."""
        return reorder(weight, gates, _GATES[self.kind])

    def flops(self) -> int:
        """The arithmetic in the matrix products, padding left out."""
        steps, batch, units = self.case.shape
        live_steps = int(self.lengths.sum()) if self.case.ragged else steps * batch
        products = 2 * len(_GATES[self.kind]) * (3 if self.case.training else 1)
        return products * 2 * live_steps * units**2


def reorder(weight: Any, gates: str, wanted: str) -> Any:
    columns = dict(zip(gates, np.split(weight, len(gates), axis=-1)))
    return np.concatenate([columns[gate] for gate in wanted], axis=-1)
