"""Runs a program before and after migration, and compares what the two compute.

The codemod needs a newer Python than TensorFlow 1.15 runs on, so it is called as a command:
the one named by TFNPU_MIGRATE, or else the default stack's.
"""

import os
import runpy
import subprocess
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np

ROOT = Path(__file__).parents[2]
LOOP_OPS = {"Enter", "While", "StatelessWhile"}


def run_codemod(*arguments):
    command = os.environ.get("TFNPU_MIGRATE", ROOT / ".venvs" / "keras3" / "bin" / "tfnpu-migrate")
    return subprocess.run([command, *arguments], capture_output=True, text=True)


def assert_same_computation(original, migrated):
    """Same variables, shapes, values and gradients. Returns both evaluations."""
    before, after = evaluate(original), evaluate(migrated)
    for actual, expected in zip(after.static_shapes, before.static_shapes):
        # A loop may know a dimension that the unrolled form does not, but never loses one.
        assert [size if size is None else new for new, size in zip(actual, expected)] == expected
    assert after.gradients.keys() == before.gradients.keys()
    for actual, expected in zip(after.values, before.values):
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)
    for variable, expected in before.variables.items():
        np.testing.assert_allclose(after.variables[variable], expected, 1e-5, err_msg=variable)
    assert any(np.any(gradient) for gradient in before.gradients.values())
    for variable, expected in before.gradients.items():
        np.testing.assert_allclose(
            after.gradients[variable], expected, rtol=1e-5, atol=1e-5, err_msg=variable
        )
    return before, after


def evaluate(program):
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default() as graph, tf.Session() as session:
        names = runpy.run_path(str(program))
        outputs, run = names["build"](), names.get("run", tf.Session.run)
        definition = graph.as_graph_def()
        bodies = [definition.node, *(f.node_def for f in definition.library.function)]
        ops = {node.op for body in bodies for node in body}
        variables = tf.global_variables()
        # Uneven weights, so that misplaced steps cannot cancel out as they would in a plain sum.
        loss = tf.add_n(
            [
                tf.reduce_sum(y * tf.random.stateless_uniform(tf.shape(y), [index, 0], -1, 1))
                for index, y in enumerate(outputs)
            ]
        )
        gradients = tf.gradients(loss, variables, unconnected_gradients="zero")
        gradients = [tf.convert_to_tensor(gradient) for gradient in gradients]
        starts = {v.initializer.inputs[1]: _hashed(v.name, v.shape) for v in variables}
        session.run(tf.global_variables_initializer(), starts)
        values, gradients = run(session, [outputs, gradients])
        return SimpleNamespace(
            ops=ops,
            static_shapes=[output.shape.as_list() for output in outputs],
            values=values,
            variables=session.run({v.name: v for v in variables}),
            gradients={v.name: gradient for v, gradient in zip(variables, gradients)},
        )


def _hashed(name, shape):
    """Values that depend on the name alone, so that a renamed variable cannot pass."""
    random = np.random.RandomState(zlib.crc32(name.encode()))
    return random.uniform(-0.5, 0.5, shape.as_list()).astype(np.float32)
