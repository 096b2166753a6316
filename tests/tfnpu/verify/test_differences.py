import numpy as np
import pytest

from tests.markers import independent_of_keras
from tfnpu._src.verify.differences import measure

pytestmark = independent_of_keras


def outputs(*arrays):
    return {"outputs": dict(enumerate(map(np.array, arrays)))}


@pytest.mark.parametrize(
    ("actual", "expected", "within_rounding"),
    [
        ([1e6 + 1, 0.0], [1e6, 1.0], True),
        ([1.01e-6], [1e-6], False),
        ([np.nan], [1.0], False),
        ([1.0], [np.inf], False),
        ([1.0, 1.0], [1.0], False),
        ([10**6 + 1], [10**6], False),
        ([b"a"], [b"b"], False),
    ],
)
def test_the_tolerance_follows_the_magnitude(actual, expected, within_rounding):
    assert measure(outputs(actual), outputs(expected), 2.0**-23).within_rounding == within_rounding


def test_a_vanished_tensor_is_measured_against_its_group():
    assert measure(outputs([1.0], [2e-20]), outputs([1.0], [1e-20]), 2.0**-23).within_rounding
