"""Runs the sample programs before and after migration, and compares what they compute.

The codemod needs a newer Python than TensorFlow 1.15 runs on, so it is called as a command:
the one named by TFNPU_MIGRATE, or else the default stack's.
"""

import os
import runpy
import shutil
import subprocess
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / "tests" / "data" / "programs"

REWRITTEN = [
    "ascend_encoder_helpers.py",
    "cudnn_compatible_gru.py",
    "imported_under_another_name.py",
    "plain_tuple_as_lstm_state.py",
    "source_rebound_before_call.py",
    "time_major_with_comments.py",
]
LOOP_OPS = {"Enter", "While", "StatelessWhile"}


@pytest.fixture(scope="module")
def migrated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("migrated") / "programs"
    shutil.copytree(PROGRAMS, folder)
    command = os.environ.get("TFNPU_MIGRATE", ROOT / ".venvs" / "keras3" / "bin" / "tfnpu-migrate")
    result = subprocess.run([command, folder], capture_output=True, text=True)
    assert result.returncode == 1, result.stderr
    return SimpleNamespace(folder=folder, report=result.stdout)


def test_each_program_is_rewritten_or_reported_and_none_that_must_be_kept_changes(migrated):
    changed = []
    for program in sorted(PROGRAMS.glob("*.py")):
        before = program.read_bytes()
        if (migrated.folder / program.name).read_bytes() == before:
            assert f"{os.sep}{program.name}:" in migrated.report
        else:
            assert not before.startswith(b"# expect: keep")
            changed.append(program.name)
    assert changed == REWRITTEN


@pytest.mark.parametrize("name", REWRITTEN)
def test_same_variables_values_and_gradients(name, migrated):
    skip_unless_it_runs_here(PROGRAMS / name)
    before, after = evaluate(PROGRAMS / name), evaluate(migrated.folder / name)

    assert after.ops & LOOP_OPS
    assert not before.ops & LOOP_OPS
    assert after.static_shapes == before.static_shapes
    assert after.gradients.keys() == before.gradients.keys()
    for actual, expected in zip(after.values, before.values):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)
    for variable, expected in before.gradients.items():
        assert np.any(expected), variable
        np.testing.assert_allclose(
            after.gradients[variable], expected, rtol=1e-5, atol=1e-5, err_msg=variable
        )


def skip_unless_it_runs_here(program):
    import tensorflow as tf

    if hasattr(tf, "contrib"):
        return
    if b"import tensorflow.compat.v1" not in program.read_bytes():
        pytest.skip("the program needs TensorFlow 1")
    if not hasattr(tf.compat.v1.nn.rnn_cell, "LSTMCell"):
        pytest.skip("Keras 3 has no TensorFlow 1 cells")


def evaluate(program):
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default() as graph, tf.Session() as session:
        outputs = runpy.run_path(str(program))["build"]()
        ops = {op.type for op in graph.get_operations()}
        variables = tf.global_variables()
        # Uneven weights, so that misplaced steps cannot cancel out as they would in a plain sum.
        loss = tf.add_n(
            [tf.reduce_sum(y * hashed(f"output {i}", y.shape)) for i, y in enumerate(outputs)]
        )
        gradients = {
            variable.name: tf.convert_to_tensor(gradient)
            for variable, gradient in zip(variables, tf.gradients(loss, variables))
        }
        session.run(
            [variable.assign(hashed(variable.name, variable.shape)) for variable in variables]
        )
        return SimpleNamespace(
            ops=ops,
            static_shapes=[output.shape.as_list() for output in outputs],
            values=session.run(outputs),
            gradients=session.run(gradients),
        )


def hashed(name, shape):
    """Values that depend on the name alone, so that a renamed variable cannot pass."""
    random = np.random.RandomState(zlib.crc32(name.encode()))
    return random.uniform(-0.5, 0.5, shape.as_list()).astype(np.float32)
