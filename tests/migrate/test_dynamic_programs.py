"""Runs programs that call `dynamic_rnn` before and after `--dynamic-rnn`."""

import logging
import shutil

import pytest

from .execution import ROOT, assert_same_computation, run_codemod
from .test_programs import skip_unless_it_runs_here

PROGRAMS = ROOT / "tests" / "data" / "dynamic_programs"

pytestmark = pytest.mark.default_on("tf115")


@pytest.fixture(scope="module")
def migrated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dynamic") / "programs"
    shutil.copytree(PROGRAMS, folder)
    result = run_codemod("--dynamic-rnn", folder)
    assert result.returncode == 0, result.stdout + result.stderr
    return folder


@pytest.mark.parametrize(
    ("name", "logged"),
    [
        ("cell_registers_its_weights.py", "stays on TensorFlow's own loop"),
        ("own_cell_with_nested_inputs.py", "the step compiles"),
        ("tagger_with_options_in_a_dict.py", "the step compiles"),
    ],
)
def test_same_variables_values_and_gradients(name, logged, migrated, caplog):
    skip_unless_it_runs_here(PROGRAMS / name)
    with caplog.at_level(logging.INFO, "tfnpu"):
        before, after = assert_same_computation(PROGRAMS / name, migrated / name)
    assert after.static_shapes == before.static_shapes
    assert logged in caplog.text
