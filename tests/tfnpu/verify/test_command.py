"""`tfnpu verify` on real scripts, each in a process of its own."""

import shutil
import textwrap
from pathlib import Path

import pytest

from tests.markers import thorough
from tests.migrate.execution import run_codemod
from tfnpu._src.commands.cli import main

from ..harness import needs_tf2

# Most of these start TensorFlow anew. test_watcher.py covers the same cases in this process.
pytestmark = pytest.mark.default_on("keras3", "tf115")

SESSION = """\
import contextlib, sys
import cells
import tensorflow.compat.v1 as tf
from tfnpu import npu_rnn
tf.disable_v2_behavior()
"""


@pytest.fixture
def verify(tmp_path, monkeypatch, capfd):
    shutil.copy(Path(__file__).with_name("cells.py"), tmp_path)
    monkeypatch.chdir(tmp_path)

    def run(header, body, *options, arguments=()):
        Path("train.py").write_text(header + textwrap.dedent(body))
        code = main(["verify", *options, "train.py", *arguments])
        printed = capfd.readouterr()
        return code, printed.out

    return run


@pytest.mark.default_on("keras3")
def test_stops_a_script_that_reads_a_queue_and_catches_everything(verify):
    script = """\
        rows = tf.train.input_producer(tf.ones([8, 4, 3]), shuffle=False).dequeue()
        outputs, _ = npu_rnn.npu_dynamic_rnn(
            cells.Plain(), tf.train.batch([rows], 2), dtype=tf.float32, time_major=False
        )
        train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(outputs))
        print(__name__, sys.argv)
        log = open("log.txt", "w")
        with tf.train.MonitoredSession() as session:
            for step in range(1000):
                try:
                    session.run(train)
                except BaseException:
                    pass
                log.write(str(step))
        """
    code, printed = verify(SESSION, script, "--steps", "2", arguments=["--", "--steps", "-h"])
    assert code == 0
    assert printed.startswith(
        "__main__ ['train.py', '--', '--steps', '-h']\n\ntrain.py:7: agrees\n"
    )
    assert "over 2 steps" in printed
    assert Path("log.txt").read_text() == "01"


@pytest.mark.default_on("tf115")
def test_catches_imported_cells_although_the_script_then_fails(verify):
    script = """\
        inputs = tf.placeholder(tf.float32, [4, 2, 3])
        keeps = cells.KeepsOneTensor()
        a = npu_rnn.npu_dynamic_rnn(cells.CountsSteps(), inputs, dtype=tf.float32)
        b = npu_rnn.npu_dynamic_rnn(cells.CountsSteps(), inputs, dtype=tf.float32, engine="unroll")
        c = npu_rnn.npu_dynamic_rnn(cells.KeepsTensors(), inputs, dtype=tf.float32)
        d = npu_rnn.npu_dynamic_rnn(keeps, inputs, dtype=tf.float32)
        unused = npu_rnn.npu_dynamic_rnn(cells.Plain(), inputs, dtype=tf.float32)
        with tf.Graph().as_default(), contextlib.suppress(ValueError):
            npu_rnn.npu_dynamic_rnn(cells.MakesVariables(), tf.ones([4, 2, 3]), dtype=tf.float32)
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            session.run([a, b, c, d], {inputs: [[[1, 2, 3]] * 2] * 4})
            session.run(keeps.last, {inputs: [[[1, 2, 3]] * 2] * 4})
        npu_rnn.npu_dynamic_rnn(cells.Plain(), inputs, dtype=tf.float32)
        """
    code, printed = verify(SESSION, script)
    assert code == 1
    assert [line for line in printed.splitlines() if line and line[0] != " "] == [
        "train.py:8: differs",
        "train.py:9: agrees",
        "train.py:10: differs",
        "train.py:11: differs",
        "train.py:12: unchecked",
        "train.py:14: differs",
        "train.py:19: unchecked",
        "7 call sites: 1 agrees, 4 differ, 2 unchecked.",
        "The script failed with exit code 1.",
    ]
    assert "never reached. Mend the script's error first" in printed


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("CountsSteps", "CountsSteps.step"),
        ("MakesVariables", "makes a variable at each step"),
        ("KeepsTensors", "KeepsTensors.seen"),
    ],
)
@thorough
def test_from_the_migration_report_to_the_way_out(cell, cause, verify):
    # The codemod would follow a plain import, see the cell's effect and leave the call alone.
    original = f"""\
        import importlib
        import tensorflow.compat.v1 as tf
        tf.disable_v2_behavior()
        cell = importlib.import_module("cells").{cell}()
        steps = tf.unstack(tf.random.normal([4, 2, 3]))
        outputs, _ = tf.nn.static_rnn(cell, steps, dtype=tf.float32)
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            session.run([outputs, getattr(cell, "seen", [])])
        """
    Path("train.py").write_text(textwrap.dedent(original))
    assert "`tfnpu verify SCRIPT`" in run_codemod("train.py").stdout
    migrated = Path("train.py").read_text()

    code, printed = verify(migrated, "")
    assert code == 1
    assert cause in printed
    assert 'pass engine="unroll"' in printed

    code, printed = verify(migrated.replace("tf.float32", 'tf.float32, engine="unroll"'), "")
    assert code == 0, printed


@needs_tf2
@thorough
def test_stops_an_eager_script(verify):
    script = """\
        import tensorflow as tf
        import tfnpu
        cell = tfnpu.CudnnCompatibleGRUCell(3)
        for step in range(1000):
            with tf.GradientTape() as tape:
                outputs, _ = tfnpu.npu_dynamic_rnn(cell, tf.ones([4, 2, 3]), dtype=tf.float32)
            print(step, len(tape.gradient(outputs, cell.weights)))
        """
    code, printed = verify("", script)
    assert code == 0
    assert printed.startswith("0 6\n1 6\n2 6\n\ntrain.py:6: agrees\n")


@needs_tf2
@thorough
def test_stops_fit_and_finds_the_call_in_converted_code(verify):
    script = """\
        import tensorflow as tf
        import tfnpu
        class Model(tf.keras.Model):
            def __init__(self):
                super().__init__()
                self.cell = tfnpu.CudnnCompatibleGRUCell(3)
            def call(self, x):
                return tfnpu.npu_dynamic_rnn(self.cell, x, dtype=x.dtype, time_major=False)[0]
        model = Model()
        model.compile("sgd", "mse")
        model.fit(tf.ones([4, 2, 3]), tf.ones([4, 2, 3]), batch_size=2, epochs=500, verbose=0)
        print("finished")
        """
    code, printed = verify("", script)
    assert code == 0
    assert printed.startswith("\ntrain.py:8: agrees\n")
    assert "1 call site: 1 agrees" in printed


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("pass", "Nothing was compared"),
        ("raise SystemExit(3)", "failed with exit code 3"),
        ("def (", "failed with exit code 1"),
        ("if False:\n  from tfnpu import npu_dynamic_rnn as rnn\n  rnn()", "train.py:3: unchecked"),
    ],
)
def test_nothing_compared(script, message, verify):
    code, printed = verify("", script)
    assert code == 2
    assert message in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name the script"),
        (["missing.py"], "'missing.py' is not a file"),
        (["--steps", "0", __file__], "at least 1"),
    ],
)
def test_bad_arguments(arguments, message, capsys):
    assert main(["verify", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_the_help_says_that_the_script_really_runs(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["verify", "--help"])
    assert "really runs" in " ".join(capsys.readouterr().out.split())
