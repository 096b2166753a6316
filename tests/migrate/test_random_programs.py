"""Seeded mixes of input forms, output uses, imports and arguments, run before and after."""

import re

import pytest
import tensorflow as tf

from . import random_programs
from .execution import assert_same_computation, run_codemod
from .twists import TWISTS

SOURCES = list(random_programs.programs(count=52, seed=20))
# The first 26 programs hold every form.
NUMBERS = [
    pytest.param(number, marks=[pytest.mark.thorough] if number >= 26 else [])
    for number in range(len(SOURCES))
]
TWISTED = {
    f"{kind}_{number}": (source, twist.moves)
    for kind, twist in TWISTS.items()
    for number, source in enumerate(random_programs.programs(count=4, seed=kind, twist=twist))
}
NAMES = [
    pytest.param(name, marks=[] if name.endswith("_0") else [pytest.mark.thorough])
    for name in TWISTED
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


@pytest.fixture(scope="module")
def twisted(request, tmp_path_factory):
    """The folder with the selected tests' programs, and what the codemod said about them."""
    root = tmp_path_factory.mktemp("twisted")
    tests = [
        item for item in request.session.items if "twisted" in getattr(item, "fixturenames", ())
    ]
    for version in ("before", "after"):
        (root / version).mkdir()
        for name in (test.callspec.params["name"] for test in tests):
            (root / version / f"{name}.py").write_text(TWISTED[name][0])
    return root, run_codemod(root / "after").stdout


@pytest.mark.parametrize("name", NAMES)
def test_a_twist_keeps_its_meaning(name, twisted):
    root, report = twisted
    before, after = (root / version / f"{name}.py" for version in ("before", "after"))
    print(before.read_text(), after.read_text(), sep="\n")  # Shown on failure.
    moved = "static_" not in after.read_text().partition("def build")[2]
    if moved:
        assert_same_computation(before, after)
    else:
        assert re.search(rf"\b{name}\.py:.* left alone: line \d+", report)
    assert moved == TWISTED[name][1], "the meaning is kept, but the verdict is not the expected one"
