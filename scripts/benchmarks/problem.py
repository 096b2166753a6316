"""The seeded numbers that every contender of a case is given."""

from __future__ import annotations

from typing import Any

import numpy as np

from .cases import Case


class Problem:
    """Time-major data, and GRU weights in Keras's layout: update, reset and candidate columns.

    Attributes:
        lengths: `[batch]`, or None for full rows.
        upstream: The gradient of the outputs, from which training starts.
        weights: The kernel, the recurrent kernel and the two rows of biases.
    """

    def __init__(self, case: Case) -> None:
        self.case = case
        steps, batch, units = case.shape
        self._random = np.random.default_rng(0)
        # The weights come first, so that cases which differ only in T share them.
        self.weights = [self.random_weight((rows, 3 * units)) for rows in (units, units, 2)]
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

    def flops(self) -> int:
        """The arithmetic in a GRU's matrix products, padding left out."""
        steps, batch, units = self.case.shape
        live_steps = int(self.lengths.sum()) if self.case.ragged else steps * batch
        return 12 * live_steps * units**2 * (3 if self.case.training else 1)


def swap_gates(weight: Any) -> Any:
    """Exchange the update and reset columns."""
    first, second, candidate = np.split(weight, 3, axis=-1)
    return np.concatenate([second, first, candidate], axis=-1)
