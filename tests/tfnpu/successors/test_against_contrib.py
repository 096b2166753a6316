"""Each case against the real `tf.contrib` where there is one, and elsewhere against its record."""

import numpy as np
import pytest
import tensorflow as tf

from tfnpu import contrib
from tfnpu._src import compat

from .. import harness
from . import cases, recordings

pytestmark = harness.needs_tf1_cells


def observe(name, package):
    return recordings.flattened(cases.observe(lambda: cases.CASES[name](package)))


def assert_same(ours, theirs):
    assert ours["variables"].tolist() == theirs["variables"].tolist()
    np.testing.assert_allclose(ours["starts"], theirs["starts"], rtol=1e-6)
    assert ours["shapes"].tolist() == theirs["shapes"].tolist()
    harness.assert_close(ours["values"], theirs["values"], 1e-4)


@pytest.mark.parametrize("name", cases.CASES)
def test_variables_initializers_results_and_gradients(name):
    expected = recordings.load(name)
    if compat.TENSORFLOW_1:
        recorded, expected = expected, observe(name, tf.contrib)
        assert_same(recorded, expected)
    assert_same(observe(name, contrib), expected)


@pytest.mark.skipif(not compat.TENSORFLOW_1, reason="needs tf.contrib")
def test_a_forget_bias_of_none_is_the_default_of_the_originals_op():
    def observed(package):
        return cases.observe(lambda: cases.unrolled(package.rnn.LSTMBlockCell(5, None)))

    assert_same(*(recordings.flattened(observed(each)) for each in (contrib, tf.contrib)))
