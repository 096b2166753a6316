"""Seeded mixes of input forms, output uses, imports and arguments, run before and after."""

import pytest
import tensorflow as tf

from . import random_programs
from .execution import assert_same_computation, run_codemod

SOURCES = list(random_programs.programs(count=52, seed=20))
# The first 26 programs hold every form.
NUMBERS = [
    pytest.param(number, marks=[pytest.mark.thorough] if number >= 26 else [])
    for number in range(len(SOURCES))
]

pytestmark = pytest.mark.skipif(not hasattr(tf, "contrib"), reason="the programs need tf.contrib")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("random")
    for version in ("before", "after"):
        (root / version).mkdir()
        for number, source in enumerate(SOURCES):
            (root / version / f"{number}.py").write_text(source)
    result = run_codemod(root / "after")
    assert result.returncode == 0, result.stdout + result.stderr
    return root


@pytest.mark.parametrize("number", NUMBERS)
def test_every_call_moves_and_computes_the_same(number, folder):
    before, after = (folder / version / f"{number}.py" for version in ("before", "after"))
    print(before.read_text(), after.read_text(), sep="\n")  # Shown on failure.
    assert "static_" not in after.read_text().partition("def build")[2]
    assert_same_computation(before, after)
