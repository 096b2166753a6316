"""`--against` on Keras and eager scripts. Each case starts TensorFlow two or three times."""

import sys

import pytest

from tests.markers import thorough

from ...harness import needs_tf2

pytestmark = pytest.mark.default_on("keras3")

FIT = """\
    import numpy as np
    import tensorflow as tf
    from {} import layers as recurrent
    keras = tf.keras
    model = keras.Sequential([
        keras.layers.InputLayer((5, 3)),
        recurrent.SimpleRNN(4, dropout=0.3, name="rnn"),
        keras.layers.Dropout(0.2),
        keras.layers.Dense(2),
    ])
    model.compile("sgd", "mse")
    x, y = np.random.randn(40, 5, 3), np.random.randn(40, 2)
    model.fit(x, y, batch_size=4, epochs=5, verbose=0)
    model.predict(x, verbose=0)
    """
TAPE = """\
    import tensorflow as tf
    layer, optimizer = tf.keras.layers.Dense(2), tf.keras.optimizers.SGD(0.1)
    @tf.function
    def error(x):
        return tf.reduce_mean((layer(x) - 1) ** 2)
    for x in tf.data.Dataset.from_tensor_slices(tf.random.normal([40, 3])).shuffle(40).batch(4):
        with tf.GradientTape() as tape:
            loss = error(x) * 2
        optimizer.apply_gradients(zip(tape.gradient(loss, layer.weights), layer.weights))
    """


def test_fit_is_cut_short_and_agrees(project):
    project.write("old.py", FIT.format("tensorflow.keras"))
    project.write("new.py", FIT.format("tfnpu"))
    run = project.verify("old.py", "new.py")
    assert run.code == 0, run.out + run.err
    assert "over 3 steps of a batch of fit" in run.out
    assert "new.py:14: agrees" in run.out
    assert "variables after training: agrees" in run.out


@thorough
def test_a_change_in_fit_is_caught(project):
    project.write("old.py", FIT.format("tensorflow.keras"))
    project.write("new.py", FIT.format("tfnpu").replace("dropout=0.3", "dropout=0.1"))
    run = project.verify("old.py", "new.py")
    assert run.code == 1
    assert "a batch of fit, step 1 of this line: logs['loss'] is" in run.out


@thorough
@needs_tf2
@pytest.mark.parametrize(("factor", "code", "verdict"), [("2", 0, "agrees"), ("3", 1, "differs")])
def test_an_eager_loop(factor, code, verdict, project):
    project.write("old.py", TAPE)
    project.write("new.py", TAPE.replace("error(x) * 2", f"error(x) * {factor}"))
    run = project.verify("old.py", "new.py")
    assert run.code == code, run.out + run.err
    assert "new.py:8: agrees" in run.out
    assert f"new.py:9: {verdict}" in run.out
    assert f"variables after training: {verdict}" in run.out


@thorough
def test_fit_is_not_shuffled_under_another_python_and_the_report_says_so(project, tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    project.write("a.py", FIT.format("tensorflow.keras"))
    run = project.verify("a.py", "--against-python", str(python), "a.py")
    assert run.code == 0, run.out + run.err
    assert "a.py:13: unchecked\n  reason:   shuffling was turned off" in run.out
