"""Which tests the root conftest.py runs, tried on a small suite of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.default_on("keras3")

ROOT = Path(__file__).parents[1]
SUITE = """
import pytest

def test_plain(): pass

@pytest.mark.thorough
def test_slow(): pass

@pytest.mark.thorough
def test_slow_too(): pass

@pytest.mark.default_on("keras3", "tf_keras", "tf26", "tf115")
@pytest.mark.parametrize("n", [1, pytest.param(2, marks=pytest.mark.default_on("tf_keras"))])
def test_cases(n): pass
"""
DEFAULT = ["test_plain", "test_cases[1]"]


@pytest.fixture
def collect(tmp_path):
    shutil.copy(ROOT / "conftest.py", tmp_path)

    def run(*arguments, suite=SUITE, legacy_keras="0"):
        (tmp_path / "test_it.py").write_text(suite)
        return subprocess.run(
            [sys.executable, "-m", "pytest", "--collect-only", "-q", *arguments],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(ROOT), "TF_USE_LEGACY_KERAS": legacy_keras},
            capture_output=True,
            text=True,
        )

    return run


def names(run):
    return [line.partition("::")[2] for line in run.stdout.splitlines() if "::" in line]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], DEFAULT),
        (["test_it.py"], DEFAULT),
        (["--thorough", "-k", "slow or 2"], ["test_slow", "test_slow_too", "test_cases[2]"]),
        (["test_it.py::test_slow"], ["test_slow"]),
        (["./test_it.py::test_cases"], ["test_cases[1]", "test_cases[2]"]),
        (["test_it.py::test_cases[2]"], ["test_cases[2]"]),
    ],
)
def test_a_marked_test_runs_only_on_request(arguments, expected, collect):
    assert names(collect(*arguments)) == expected


@pytest.mark.skipif(sys.version_info < (3, 10), reason="tf_keras is a stack of current Pythons")
def test_a_test_runs_on_the_stacks_that_it_names(collect):
    assert names(collect(legacy_keras="1")) == [*DEFAULT, "test_cases[2]"]


def test_a_misspelt_stack_is_an_error(collect):
    run = collect(suite=SUITE.replace('"tf26"', '"tf2.6"'))
    assert run.returncode == pytest.ExitCode.USAGE_ERROR
    assert "tf2.6" in run.stderr
