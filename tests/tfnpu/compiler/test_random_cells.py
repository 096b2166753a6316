"""Random cells, on each fast engine against the loop."""

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import default_on, thorough
from tfnpu._src import compat

from .. import harness
from .comparing import QUICK_MODE, results_of
from .random_cells import Design


def seeds(first, in_all, **by_default):
    """Each stack has seeds of its own in the default run, as many as `by_default` says."""
    marks = [default_on(stack) for stack, count in by_default.items() for _ in range(count)]
    marks += [thorough] * (in_all - len(marks))
    params = [pytest.param(first + n, marks=mark) for n, mark in enumerate(marks)]
    return pytest.mark.parametrize("seed", params)


def assert_random_cell_like_the_loop(seed, engine, mode):
    design = Design(seed)
    shapes = [(design.steps, design.batch, depth) for depth in design.depths]
    inputs = harness.random_arrays(*shapes, seed=seed)

    def results(engine, unknown_axes):
        arguments = (inputs, design.lengths, unknown_axes, None, design.both_directions)
        return tf.nest.flatten(results_of(design.cell, engine, mode, *arguments))

    # TensorFlow fails to differentiate a v1 loop over some of these cells.
    loops = results("unroll" if mode == "session_v1" else "loop", 0)
    # Beside an unknown batch size, a constant of one row may be shared, so it need not compile.
    ours = results(engine, min(design.unknown_axes, 1 if design.batch == 1 else 2))
    # A sum over all steps has the rounding error of its largest terms.
    scales = [max(1, np.abs(leaf).max()) for leaf in loops]
    harness.assert_close(*(list(map(np.divide, each, scales)) for each in (ours, loops)), 5e-5)


@seeds(0, 200, keras3=10, tf26=3, tf115=1)
def test_on_the_kernel(seed):
    assert_random_cell_like_the_loop(seed, "native", QUICK_MODE)


@seeds(1000, 40, keras3=2, tf115=1)
def test_in_plain_ops(seed):
    assert_random_cell_like_the_loop(seed, "fused", QUICK_MODE)


@harness.needs_tf2
@seeds(2000, 12, keras3=1)
@pytest.mark.parametrize(
    "engine", [pytest.param("native", marks=thorough), pytest.param("fused", marks=thorough), "xla"]
)
def test_in_a_function(engine, seed):
    assert compat.HAS_XLA
    assert_random_cell_like_the_loop(seed, engine, "function")
