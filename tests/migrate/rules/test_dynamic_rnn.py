import pytest

from tests.migrate.checks import OURS, TF
from tfnpu_migrate.base.options import DYNAMIC_RNN_CODES, Options
from tfnpu_migrate.pipeline.core import migrate

CALL = "out, state = tf.nn.dynamic_rnn(cell, x)\n"


def moved(text, **options):
    return migrate(text, Options(select=DYNAMIC_RNN_CODES, **options))


def test_nothing_changes_without_the_flag():
    assert migrate(TF + CALL).findings == []


@pytest.mark.parametrize(
    "code",
    [
        "out, state = NN.dynamic_rnn(cell, x, lengths, None, tf.float32, 8, True)",
        "(fw, bw), _ = NN.bidirectional_dynamic_rnn(*cells, x, **options)",
        "run = functools.partial(NN.dynamic_rnn, dtype=tf.float32)",
        "run = NN.bidirectional_dynamic_rnn if both else NN.dynamic_rnn\nrun(*cells, x)",
        "run = other\nif loops:\n    run = NN.dynamic_rnn\nrun(cell, x)",
        "def f(dynamic_rnn=False):\n    return dynamic_rnn and NN.dynamic_rnn(cell, x).dynamic_rnn",
        "NN.dynamic_rnn(cell, x)\nload('rnn/lstm_cell/kernel:0', 'data/rnn/train')",
        "def f():\n    'Makes rnn/while/Exit_3.'\n    return NN.dynamic_rnn(cell, x)",
    ],
)
def test_only_the_name_changes(code):
    migration = moved(TF + code.replace("NN", "tf.nn") + "\n")
    assert migration.text == TF + OURS + code.replace("NN", "npu_rnn") + "\n"
    assert migration.remaining == []


@pytest.mark.parametrize(
    ("imported", "name", "stays"),
    [
        ("import tensorflow", "tensorflow.compat.v1.nn.dynamic_rnn", True),
        ("import tensorflow.compat.v1 as v1", "v1.nn.dynamic_rnn", True),
        ("from project.compat import tf", "tf.nn.dynamic_rnn", True),
        ("from tensorflow.nn import *", "dynamic_rnn", True),
        ("from tensorflow.nn import dynamic_rnn", "dynamic_rnn", False),
        ("from tensorflow.python.ops import rnn", "rnn.dynamic_rnn", False),
        ("from tensorflow.python.ops.rnn import dynamic_rnn as run", "run", False),
    ],
)
def test_every_spelling(imported, name, stays):
    text = moved(f"{imported}\n{name}(cell, x)\n").text
    assert text == f"{imported}\n" * stays + OURS + "npu_rnn.dynamic_rnn(cell, x)\n"


def test_a_later_star_import_cannot_rebind_our_module():
    text = moved(f"{TF}def f():\n    {CALL}from npu_bridge.npu_init import *\n").text
    assert "tfnpu_rnn.dynamic_rnn(cell, x)" in text


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (CALL + "get('model/rnn/transpose_1:0')", "line 3 has `model/rnn/transpose_1:0`"),
        (CALL + "get(f'{scope}/while/Exit_3')", "may name an op"),
        ("tf.nn.bidirectional_dynamic_rnn(a, b, x)\nget('fw/fw/transpose_1')", "may name an op"),
        ("tf.nn.dynamic_rnn(c, x, scope='a/coder')\nget('a/coder/transpose_1')", "may name an op"),
        (
            "with tf.variable_scope('coder') as s:\n    tf.nn.dynamic_rnn(c, x, scope=s)\n"
            "get('coder/coder/transpose_1:0')",
            "may name an op",
        ),
        (CALL + "tf.nn.dynamic_rnn = mine", "line 3 replaces dynamic_rnn"),
        (CALL + "is_plain = run is tf.nn.dynamic_rnn", "line 3 compares"),
        ("def dynamic_rnn(): pass\ndynamic_rnn()", "not sure to be TensorFlow's"),
        ("from rnn import dynamic_rnn\ndynamic_rnn(c, x, att_scores=a)", "do not fit"),
        ("from rnn import dynamic_rnn\ndynamic_rnn(c, x, scores)", "order its parameters"),
    ],
)
def test_left_alone(code, reason):
    migration = moved(f"{TF}{code}\n", unsafe_fixes=True)
    assert migration.text == f"{TF}{code}\n"
    assert reason in migration.remaining[0].message


def test_a_projects_copy_is_an_unsafe_fix():
    text = "from rnn import dynamic_rnn\ndynamic_rnn(cell, x, dtype=float)\n"
    assert moved(text).text == text
    assert "npu_rnn.dynamic_rnn(cell, x, dtype=float)" in moved(text, unsafe_fixes=True).text


def test_a_tool_that_reads_the_graph_keeps_tensorflows_loop():
    [finding] = moved(TF + CALL + "tf.vectorized_map(pull, out)\n").remaining
    assert "line 3 uses `vectorized_map`" in finding.message
