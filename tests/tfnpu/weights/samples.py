"""Inputs for a GRU, and comparisons of what two GRUs compute."""

import numpy as np

from .reference import run

LENGTHS = np.array([7, 2, 4, 1, 7, 6], np.int32)


def sample(gru):
    """Inputs, initial states and lengths, as `run` takes them."""
    rng = np.random.RandomState(1)
    x = rng.normal(size=(7, 6, gru.depth)).astype(np.float32)
    widths = [direction.units for layer in gru.layers for direction in layer]
    return x, [rng.normal(size=(6, units)).astype(np.float32) for units in widths], LENGTHS


def assert_same_function(actual, expected):
    inputs = sample(expected)
    np.testing.assert_allclose(run(actual, *inputs)[0], run(expected, *inputs)[0], atol=1e-5)
