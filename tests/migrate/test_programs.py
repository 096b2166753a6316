"""Runs the sample programs before and after migration, and compares what they compute.

The codemod needs a newer Python than TensorFlow 1.15 runs on, so it is called as a command:
the one named by TFNPU_MIGRATE, or else the default stack's.
"""

import os
import re
import runpy
import shutil
import subprocess
import sys
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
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
LOOP_OPS = {"Enter", "While", "StatelessWhile"}


@pytest.fixture(scope="module")
def migrated(tmp_path_factory):
    return migrate_programs(tmp_path_factory.mktemp("migrated") / "programs")


@pytest.fixture(scope="module")
def migrated_for_ascend(tmp_path_factory):
    return migrate_programs(tmp_path_factory.mktemp("ascend") / "programs", "--target", "ascend")


def migrate_programs(folder, *options):
    shutil.copytree(PROGRAMS, folder)
    command = os.environ.get("TFNPU_MIGRATE", ROOT / ".venvs" / "keras3" / "bin" / "tfnpu-migrate")
    result = subprocess.run([command, *options, folder], capture_output=True, text=True)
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


@pytest.mark.parametrize("name", MAY_MOVE)
def test_same_variables_values_and_gradients(name, migrated):
    if is_unchanged(name, migrated):
        pytest.skip("the program is left alone")
    skip_unless_it_runs_here(PROGRAMS / name)
    before, after = evaluate(PROGRAMS / name), evaluate(migrated.folder / name)

    assert after.ops & LOOP_OPS
    assert not before.ops & LOOP_OPS
    assert_same(after, before)


@pytest.mark.parametrize("name", FOR_ASCEND)
def test_same_results_for_ascend(name, migrated_for_ascend, monkeypatch):
    skip_unless_it_runs_here(PROGRAMS / name)
    program = migrated_for_ascend.folder / name
    assert b"npu_rnn.npu_dynamic_rnn(" in program.read_bytes()
    assert b"tfnpu" not in program.read_bytes()
    package = SimpleNamespace(npu_rnn=SimpleNamespace(npu_dynamic_rnn=as_huawei_documents))
    monkeypatch.setitem(sys.modules, "npu_bridge.estimator.npu", package)
    assert_same(evaluate(program), evaluate(PROGRAMS / name))


def as_huawei_documents(
    cell, inputs, initial_state=None, dtype=None, sequence_length=None, scope=None
):
    import tensorflow.compat.v1 as tf

    steps = tf.unstack(inputs)
    outputs, state = tf.nn.static_rnn(cell, steps, initial_state, dtype, sequence_length, scope)
    return tf.stack(outputs), state


def assert_same(after, before):
    assert after.static_shapes == before.static_shapes
    assert after.gradients.keys() == before.gradients.keys()
    for actual, expected in zip(after.values, before.values):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)
    for variable, expected in before.gradients.items():
        assert np.any(expected), variable
        np.testing.assert_allclose(
            after.gradients[variable], expected, rtol=1e-5, atol=1e-5, err_msg=variable
        )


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


def evaluate(program):
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default() as graph, tf.Session() as session:
        outputs = runpy.run_path(str(program))["build"]()
        definition = graph.as_graph_def()
        bodies = [definition.node, *(f.node_def for f in definition.library.function)]
        ops = {node.op for body in bodies for node in body}
        variables = tf.global_variables()
        # Uneven weights, so that misplaced steps cannot cancel out as they would in a plain sum.
        loss = 0.0
        for index, output in enumerate(outputs):
            weights = tf.cos(tf.cast(tf.range(tf.size(output)), tf.float32) + index) / 2
            loss += tf.reduce_sum(tf.reshape(output, [-1]) * weights)
        gradients = {
            variable.name: tf.convert_to_tensor(gradient)
            for variable, gradient in zip(variables, tf.gradients(loss, variables))
        }
        session.run([v.assign(hashed(v.name, v.shape.as_list())) for v in variables])
        return SimpleNamespace(
            ops=ops,
            static_shapes=[output.shape.as_list() for output in outputs],
            values=session.run(outputs),
            gradients=session.run(gradients),
        )


def hashed(name, shape):
    """Values that depend on the name alone, so that a renamed variable cannot pass."""
    random = np.random.RandomState(zlib.crc32(name.encode()))
    return random.uniform(-0.5, 0.5, shape).astype(np.float32)
