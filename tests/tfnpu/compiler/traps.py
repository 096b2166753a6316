"""Checks that "auto" gives the loop's numbers, and says why if it takes the loop."""

import contextlib
import logging
import re
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from .. import harness
from .comparing import BATCH, DEPTH, results_of, simple

# Enough for "auto" to compile, also in eager code.
STEPS = 13
LENGTHS = (5, 13, 0, 9)


def sequence(batch=BATCH, dtype=np.float32):
    return harness.random_arrays((STEPS, batch, DEPTH), dtype=dtype)[0]


def rnn(change, **attributes):
    """Makes a plain RNN cell whose new state goes through `change(cell, h)`."""

    def update(cell, x, h):
        return change(cell, tf.tanh(cell.dense("dense", tf.concat([x, h], 1))))

    return lambda: simple(update, **attributes)


@contextlib.contextmanager
def choices():
    """Collects the log's line on each choice of an engine."""
    lines = []

    def collect(message, *arguments):
        if message.startswith("engine "):  # The log also reports on devices.
            lines.append(message % arguments)

    with mock.patch.object(logging.getLogger("tfnpu"), "info", collect):
        yield lines


def assert_auto_like_the_loop(make_cell, cause=None, tolerance=1e-4, **options):
    """With a `cause`, the cell has to take the loop for that reason. With none, it must not."""
    options.setdefault("inputs", sequence())
    expected = results_of(make_cell, "loop", **options)
    with choices() as lines:
        actual = results_of(make_cell, "auto", **options)
    harness.assert_close(actual, expected, tolerance)
    if cause is None:
        assert not lines[-1].startswith("engine loop"), lines[-1]
        return
    assert lines[-1].startswith("engine loop"), lines[-1]
    assert re.search(cause, lines[-1]), lines[-1]
    with pytest.raises(ValueError, match=cause):
        results_of(make_cell, "fused", **options)


def cases(table, marks=None):
    """Runs a test for each entry of a table of `name: (make_cell, cause)`."""
    params = [
        pytest.param(*entry, id=name, marks=(marks or {}).get(name, ()))
        for name, entry in table.items()
    ]
    return pytest.mark.parametrize(("make_cell", "cause"), params)
