"""Inputs for an RNN, and comparisons of what two RNNs compute."""

import numpy as np

from .reference import run

LENGTHS = np.array([7, 2, 4, 1, 7, 6], np.int32)


def sample(gru):
    """Inputs, initial states and lengths, as `run` takes them."""
    rng = np.random.RandomState(1)
    x = rng.normal(size=(7, 6, gru.depth)).astype(np.float32)

    def state(direction):
        sizes = [len(direction.state_kernel), direction.units][: 1 + (gru.kind == "lstm")]
        parts = tuple(rng.normal(size=(6, size)).astype(np.float32) for size in sizes)
        return parts if gru.kind == "lstm" else parts[0]

    return x, [state(direction) for layer in gru.layers for direction in layer], LENGTHS


def assert_same_function(actual, expected):
    inputs = sample(expected)
    np.testing.assert_allclose(run(actual, *inputs)[0], run(expected, *inputs)[0], atol=1e-5)
