"""Short forms for the markers `thorough` and `default_on`, which conftest.py defines."""

import itertools

import pytest

from scripts.environments import STACKS

thorough, default_on = pytest.mark.thorough, pytest.mark.default_on


def not_default_on(*stacks):
    assert set(stacks) < set(STACKS), stacks
    return pytest.mark.default_on(*(name for name in STACKS if name not in stacks))


# tf_keras has the Python and the TensorFlow of keras3, so such a test would only repeat there.
independent_of_keras = not_default_on("tf_keras")


def marked(values, marks=None):
    """`values` as parameters of a test. `marks` maps some of them to a marker or a list."""
    return [pytest.param(value, marks=(marks or {}).get(value, ())) for value in values]


def pairs(firsts, seconds, thorough_pairs):
    """Every pair from two results of `marked`, with the listed pairs also marked `thorough`."""
    cases = []
    for first, second in itertools.product(firsts, seconds):
        values = (*first.values, *second.values)
        extra = [thorough] if values in thorough_pairs else []
        cases.append(pytest.param(*values, marks=[*first.marks, *second.marks, *extra]))
    return cases
