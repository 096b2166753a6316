"""Every sample program that must be converted passes `tfnpu verify` once it is."""

import shutil

import pytest

from tests.markers import thorough
from tests.migrate.execution import run_codemod
from tests.migrate.test_programs import EXPECTED, PROGRAMS, skip_unless_it_runs_here
from tfnpu._src.commands.cli import main

DRIVER = """\
import runpy, sys
import tensorflow.compat.v1 as tf
with tf.Graph().as_default(), tf.Session() as session:
    results = runpy.run_path(sys.argv[1])["build"]()
    session.run(tf.global_variables_initializer())
    session.run(results)
"""


# Each case starts TensorFlow anew, so only one runs by default.
@pytest.mark.default_on("keras3", "tf115")
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name.startswith("bidirectional_with_lengths") else thorough)
        for name in EXPECTED
        if EXPECTED[name] == "convert"
    ],
)
def test_a_migrated_program_agrees(name, tmp_path, capfd):
    skip_unless_it_runs_here(PROGRAMS / name)
    program, driver = tmp_path / name, tmp_path / "driver.py"
    shutil.copy(PROGRAMS / name, program)
    driver.write_text(DRIVER)
    run_codemod(program)

    code = main(["verify", str(driver), str(program)])

    printed = capfd.readouterr().out
    assert code == 0, printed
    assert printed.endswith("0 differ, 0 unchecked.\n")
    assert f"{name}:" in printed
    assert all(", gradients " in line for line in printed.splitlines() if "largest:" in line)
