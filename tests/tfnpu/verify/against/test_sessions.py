"""`--against` on scripts with sessions. Each case starts TensorFlow two or three times."""

import shutil
from pathlib import Path

import pytest

from tests.markers import marked, thorough
from tests.migrate.execution import run_codemod
from tests.migrate.test_programs import EXPECTED, PROGRAMS, skip_unless_it_runs_here

from ...harness import needs_tf1_cells

pytestmark = [pytest.mark.default_on("tf115"), needs_tf1_cells]

MODEL = """\
    import tensorflow.compat.v1 as tf

    def logits(x):
        cell = tf.nn.rnn_cell.DropoutWrapper(tf.nn.rnn_cell.GRUCell(6), 0.8, 0.7, 0.9)
        outputs, _ = tf.nn.static_rnn(cell, tf.unstack(x, axis=1), dtype=tf.float32)
        return tf.layers.dense(tf.nn.dropout(outputs[-1], rate=0.2), 2)
    """
TRAIN = """\
    import random, sys
    import numpy as np
    import tensorflow.compat.v1 as tf
    from model import logits
    tf.disable_v2_behavior()
    rows = np.load("rows.npy") + np.random.rand() + np.random.RandomState().rand() + random.random()
    x = tf.data.make_one_shot_iterator(
        tf.data.Dataset.from_tensor_slices(rows.astype("float32")).shuffle(9).repeat().batch(4)
    ).get_next()
    loss = tf.reduce_mean((logits(x + tf.random.normal(tf.shape(x))) - 1) ** 2)
    tf.summary.scalar("loss", loss)
    train = tf.train.AdamOptimizer(0.01).minimize(loss, tf.train.get_or_create_global_step())
    open("log.txt", "w").write("new")
    with tf.train.MonitoredTrainingSession("", True, sys.argv[1], save_checkpoint_steps=1) as s:
        while True:
            s.run([loss, train])
    """
DRIVER = """\
    import runpy
    import tensorflow.compat.v1 as tf
    with tf.Graph().as_default(), tf.Session() as session:
        results = runpy.run_path("program.py")["build"]()
        loss = tf.add_n([tf.reduce_mean((y - tf.random.normal(tf.shape(y))) ** 2) for y in results])
        train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
        session.run(tf.global_variables_initializer())
        for _ in range(2):
            session.run(results)
            session.run(train)
    """


def test_a_revision_agrees_despite_dropout_shuffling_and_checkpoints(project, tmp_path):
    import numpy as np

    project.write("model.py", MODEL)
    project.write("train.py", TRAIN)
    project.write("log.txt", "the user's")
    project.commit()
    np.save("rows.npy", np.random.RandomState(0).randn(9, 5, 3))
    assert run_codemod("model.py").returncode == 0
    before = project.files()

    run = project.verify("HEAD", "train.py", str(tmp_path / "checkpoints"))

    assert run.code == 0, run.out + run.err
    assert "train.py:16: agrees\n" in run.out
    assert "over 3 steps of Session.run" in run.out
    assert "variables after training: agrees" in run.out
    assert ": unchecked\n  reason:   dropout" in run.out
    assert project.files() == before


@thorough
@pytest.mark.parametrize("name", EXPECTED)
def test_a_migrated_program_agrees(name, project):
    skip_unless_it_runs_here(PROGRAMS / name)
    shutil.copy(PROGRAMS / name, "program.py")
    project.write("driver.py", DRIVER)
    project.commit()
    run_codemod("program.py")
    run = project.verify("HEAD", "driver.py")
    assert run.code == 0, run.out + run.err
    assert run.out.endswith("3 checks: 3 agree, 0 differ, 0 unchecked.\n")


# As many rows as steps, and states of one size, so that no mistake raises an error.
CLASSIFIER = """\
    import numpy as np
    import tensorflow.compat.v1 as tf
    tf.disable_v2_behavior()
    x, c, h = (tf.placeholder(tf.float32, shape) for shape in ([4, 4, 3], [4, 5], [4, 5]))
    cell, pair = tf.nn.rnn_cell.LSTMCell(5), tf.nn.rnn_cell.LSTMStateTuple
    {}
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run({{"last": last}}, {{t: np.random.randn(*t.shape) for t in (x, c, h)}})
    """
UNROLLED = 'last = tf.nn.static_rnn(cell, tf.unstack(x, axis=1), pair(c, h), scope="a")[0][-1]'
LOOP = (
    "import tfnpu; "
    'last = tfnpu.npu_dynamic_rnn(cell, x, pair(c, h), scope="a", time_major=False)[0][:, -1]'
)
FIRST_RESULT = "new.py:9: differs\n  first:    Session.run, step 1 of this line: result['last'] at"
MISTAKES = {
    "none": ("", "", "new.py:9: agrees"),
    "axis": ("False", "True", FIRST_RESULT),
    "step": ("-1]", "-2]", FIRST_RESULT),
    "argument": ("c, h", "h, c", FIRST_RESULT),
    "scope": ('"a"', '"b"', "missing:  a/lstm_cell/kernel [8, 20]"),
}


@pytest.mark.parametrize(
    "mistake", marked(MISTAKES, dict.fromkeys(["none", "step", "argument", "scope"], thorough))
)
def test_a_planted_mistake_is_caught(mistake, project):
    right, wrong, message = MISTAKES[mistake]
    project.write("old.py", CLASSIFIER.format(UNROLLED))
    project.write("new.py", CLASSIFIER.format(LOOP.replace(right, wrong)))
    run = project.verify("old.py", "new.py")
    assert message in run.out
    assert run.code == (mistake != "none")


INDEPENDENT_STEPS = """\
    import numpy as np
    import tensorflow.compat.v1 as tf
    tf.disable_v2_behavior()
    cell, steps = tf.nn.rnn_cell.GRUCell(3), [tf.placeholder(tf.float32, [1, 2]) for _ in range(4)]
    {}
    fed = {{step: np.ones([1, 2]) for step in steps}}
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run({})
    """


@thorough
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("outputs[0], {steps[0]: [[1, 2]]}", "the script fails where the original does not"),
        ("outputs[-1] * 1, {**fed, state: [[5, 5, 5]]}", "but 5.0 in the original"),
        ("tf.gradients(outputs[1], cell.weights), {**fed, steps[3]: [[np.nan] * 2]}", "is nan"),
    ],
)
def test_steps_that_are_no_longer_independent_are_caught(arguments, message, project):
    unrolled = "outputs, state = tf.nn.static_rnn(cell, steps, dtype=tf.float32)"
    loop = "outputs, state = tfnpu.npu_dynamic_rnn(cell, tf.stack(steps), dtype=tf.float32)"
    project.write("old.py", INDEPENDENT_STEPS.format(unrolled, arguments))
    project.write("new.py", INDEPENDENT_STEPS.format(f"import tfnpu; {loop}", arguments))
    run = project.verify("old.py", "new.py")
    assert run.code == 1
    assert "new.py:9: differs" in run.out
    assert message in run.out


LINEAR = """\
    import os
    import tensorflow.compat.v1 as tf
    tf.disable_v2_behavior()
    bias, count = tf.Variable(tf.zeros([3])), tf.Variable(tf.zeros([2]), trainable=False)
    loss = tf.reduce_sum((bias + 1) ** 2)
    train = tf.train.GradientDescentOptimizer(1e-4).minimize(loss)
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    assert session.run(bias).all() and not session.run(count).any()
    for _ in range(100):
        session.run(train)
    """


@thorough
@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("1e-4", "1.1e-4", "variables after training: differs\n  moved:    Variable ends"),
        ("zeros([3])", "ones([3])", "Variable starts as all 1.0, but as all 0.0 in the original"),
        ("range(100)", "range(2)", "it ends before the original's step at old.py:11"),
    ],
)
def test_a_change_that_no_result_shows_is_caught(right, wrong, message, project):
    project.write("old.py", LINEAR)
    project.write("new.py", LINEAR.replace(right, wrong))
    run = project.verify("old.py", "new.py")
    assert run.code == 1
    assert message in run.out


@thorough
def test_what_the_original_does_not_repeat_is_no_difference_and_no_pass(project):
    script = LINEAR.replace("bias + 1", "bias + int.from_bytes(os.urandom(3), 'big') / 1e5")
    project.write("old.py", script)
    project.write("new.py", script)
    run = project.verify("old.py", "new.py")
    assert run.code == 2, run.out
    assert "the original itself gives other numbers" in run.out


@thorough
def test_runs_that_are_stopped_before_the_model_exists_are_no_pass(project):
    script = """\
        import tensorflow.compat.v1 as tf
        with tf.Graph().as_default(), tf.Session() as session:
            while True:
                session.run(tf.range(3) * 2)
        """
    project.write("old.py", script)
    project.write("new.py", script)
    run = project.verify("old.py", "new.py")
    assert run.code == 2
    assert "new.py:4: agrees" in run.out


@thorough
def test_an_estimator_with_a_folder_of_its_own(project, tmp_path):
    import tensorflow as tf

    if not hasattr(tf, "estimator"):
        pytest.skip("this TensorFlow has no Estimator")
    script = f"""\
        import tensorflow.compat.v1 as tf
        from model import logits
        def model(features, mode):
            loss = tf.reduce_mean((logits(features) - 1) ** 2)
            train = tf.train.AdamOptimizer().minimize(loss, tf.train.get_global_step())
            return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train)
        estimator = tf.estimator.Estimator(model, {str(tmp_path / "model")!r})
        estimator.train(lambda: tf.random.normal([4, 5, 3]), steps=2)
        estimator.evaluate(lambda: tf.random.normal([4, 5, 3]), steps=1)
        """
    project.write("model.py", MODEL)
    project.write("train.py", script)
    project.commit()
    assert run_codemod("model.py").returncode == 0
    before = project.files()
    run = project.verify("HEAD", "train.py")
    assert run.code == 0, run.out + run.err
    assert "variables after training: agrees" in run.out
    assert project.files() == before


@thorough
def test_restored_values_stay_and_the_checkpoint_is_as_it_was(project, tmp_path):
    import tensorflow.compat.v1 as tf

    prefix = str(tmp_path / "saved" / "model")
    with tf.Graph().as_default(), tf.Session() as session:
        tf.Variable([7.0] * 3), tf.Variable([0.0] * 2)
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, prefix)
    steps = f"""\
    saver = tf.train.Saver()
    saver.restore(session, {prefix!r})
    assert (session.run(bias) == 7).all()
    session.run(train)
    saver.save(session, {prefix!r})
    """
    project.write("old.py", LINEAR[: LINEAR.index("    for _")] + steps)
    shutil.copy("old.py", "new.py")
    before = project.files()
    run = project.verify("old.py", "new.py")
    assert run.code == 0, run.out + run.err
    assert project.files() == before
    assert Path(f"{prefix}.index").exists()


@thorough
def test_a_second_initialisation_is_equal_too(project):
    script = """\
        import tensorflow.compat.v1 as tf
        tf.disable_v2_behavior()
        w = tf.get_variable("w", [3])
        loss = tf.reduce_sum(w**2)
        train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
        with tf.Session() as s:
            for fold in range(2):
                s.run([w.initializer, tf.constant(1)])
                s.run([loss, train])
        """
    project.write("old.py", script)
    project.write("new.py", script)
    run = project.verify("old.py", "new.py")
    assert run.code == 0 and "new.py:9: agrees" in run.out, run.out
    assert "new.py:8: unchecked\n  reason:   what a run fetches together" in run.out
