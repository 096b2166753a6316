"""Runs the sample programs before and after migration, and compares what they compute."""

import os
import re
import runpy
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from . import recording
from .execution import LOOP_OPS, ROOT, assert_same_computation, run_codemod

PROGRAMS = ROOT / "tests" / "data" / "programs"

EXPECTED = {
    program.name: program.read_bytes().splitlines()[0].decode().rpartition(" ")[2]
    for program in sorted(PROGRAMS.glob("*.py"))
}
MAY_MOVE = [name for name, expected in EXPECTED.items() if expected != "keep"]
FOR_ASCEND = [
    "all_arguments_positional.py",
    "call_in_lambda_and_return.py",
    "time_major_with_comments.py",
]

# Such code behaves on TensorFlow 2.6 as it does on the stacks before and after it.
runs_tf1_code = pytest.mark.default_on("keras3", "tf_keras", "tf115")


@pytest.fixture(scope="module")
def migrated(tmp_path_factory):
    return migrate_programs(tmp_path_factory.mktemp("migrated") / "programs")


@pytest.fixture(scope="module")
def migrated_for_ascend(tmp_path_factory):
    return migrate_programs(tmp_path_factory.mktemp("ascend") / "programs", "--target", "ascend")


def migrate_programs(folder, *options):
    shutil.copytree(PROGRAMS, folder)
    result = run_codemod(*options, folder)
    assert result.returncode == 1, result.stderr
    return SimpleNamespace(folder=folder, report=result.stdout)


@pytest.mark.parametrize("name", EXPECTED)
def test_program_meets_its_first_line(name, migrated):
    if is_unchanged(name, migrated):
        assert EXPECTED[name] in ("keep", "either")
        assert f"{os.sep}{name}:" in migrated.report
    else:
        assert EXPECTED[name] in ("convert", "either")
        assert not re.search(
            rb"static_(bidirectional_)?rnn\(", (migrated.folder / name).read_bytes()
        )


# On TensorFlow 2, test_upgraded_programs.py runs these programs and more.
@pytest.mark.default_on("keras3", "tf115")
@pytest.mark.parametrize("name", MAY_MOVE)
def test_same_variables_values_and_gradients(name, migrated):
    if is_unchanged(name, migrated):
        pytest.skip("the program is left alone")
    skip_unless_it_runs_here(PROGRAMS / name)
    before, after = assert_same_computation(PROGRAMS / name, migrated.folder / name)

    recording.assert_agrees(name, before)
    assert after.ops & LOOP_OPS
    assert not before.ops & LOOP_OPS
    assert after.static_shapes == before.static_shapes
    assert all(np.any(gradient) for gradient in before.gradients.values())


@runs_tf1_code
@pytest.mark.parametrize("name", FOR_ASCEND)
def test_same_results_for_ascend(name, migrated_for_ascend, monkeypatch):
    skip_unless_it_runs_here(PROGRAMS / name)
    program = migrated_for_ascend.folder / name
    assert b"npu_rnn.npu_dynamic_rnn(" in program.read_bytes()
    assert b"tfnpu" not in program.read_bytes()
    package = SimpleNamespace(npu_rnn=SimpleNamespace(npu_dynamic_rnn=as_huawei_documents))
    monkeypatch.setitem(sys.modules, "npu_bridge.estimator.npu", package)
    assert_same_computation(PROGRAMS / name, program)


@runs_tf1_code
def test_a_control_dependency_still_carries_the_state_to_the_next_run(tmp_path):
    import tensorflow.compat.v1 as tf

    original = ROOT / "tests" / "data" / "stateful" / "state_carried_by_control_dependency.py"
    skip_unless_it_runs_here(original)
    program = shutil.copy(original, tmp_path)
    assert run_codemod(program).returncode == 0

    with tf.Graph().as_default() as graph, tf.Session() as session:
        outputs = runpy.run_path(program)["build"]()
        assert {op.type for op in graph.get_operations()} & LOOP_OPS
        session.run(tf.global_variables_initializer())
        first_steps = [session.run(outputs)[0, 0, 0] for _ in range(2)]
    assert first_steps == pytest.approx([0.4621, 0.6706], abs=1e-4)


def as_huawei_documents(
    cell, inputs, initial_state=None, dtype=None, sequence_length=None, scope=None
):
    import tensorflow.compat.v1 as tf

    steps = tf.unstack(inputs)
    outputs, state = tf.nn.static_rnn(cell, steps, initial_state, dtype, sequence_length, scope)
    return tf.stack(outputs), state


def is_unchanged(name, migrated):
    return (migrated.folder / name).read_bytes() == (PROGRAMS / name).read_bytes()


def skip_unless_it_runs_here(program):
    import tensorflow as tf

    if hasattr(tf, "contrib"):
        return
    if b"import tensorflow.compat.v1" not in program.read_bytes():
        pytest.skip("the program needs TensorFlow 1")
    if not hasattr(tf.compat.v1.nn.rnn_cell, "LSTMCell"):
        pytest.skip("Keras 3 has no TensorFlow 1 cells")
