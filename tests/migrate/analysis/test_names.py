import pytest

from tests.migrate.checks import LOOP, TF, UNROLLED, assert_declines
from tfnpu_migrate.pipeline.core import migrate


@pytest.mark.parametrize(
    ("imports", "function"),
    [
        (TF, "tf.contrib.rnn.static_rnn"),
        (TF, "tf.compat.v1.nn.static_rnn"),
        ("import tensorflow.compat.v1 as tf\n", "tf.nn.static_rnn"),
        ("from tensorflow.compat import v1 as tf\n", "tf.nn.static_rnn"),
        ("from npu_bridge.npu_init import *\n", "tf.nn.static_rnn"),
        (TF + "from helpers import *\n", "tf.nn.static_rnn"),
        (TF + "from tensorflow.contrib.rnn import *\n", "static_rnn"),
        (TF + "try:\n  run = tf.nn.static_rnn\nexcept E:\n  run = tf.nn.rnn\n", "run"),
        (TF + "import tensorflow.contrib.rnn\n", "tensorflow.contrib.rnn.static_rnn"),
        (TF + "from tensorflow.contrib import rnn\n", "rnn.static_rnn"),
        (TF + "from tensorflow.python.ops.rnn import static_rnn as unroll\n", "unroll"),
        ("import tensorflow\ntf = tensorflow.compat.v1\nimport os\n", "tf.nn.static_rnn"),
    ],
)
def test_ways_to_reach_the_function(imports, function):
    assert migrate(imports + UNROLLED.replace("tf.nn.static_rnn", function)).text.endswith(LOOP)


@pytest.mark.parametrize(
    ("imports", "function"),
    [
        ("", "tf.nn.static_rnn"),
        (TF + "tf = patched(tf)\n", "tf.nn.static_rnn"),
        (TF + "def patch():\n    global tf\n    tf = None\n", "tf.nn.static_rnn"),
        (TF + "a = b\nb = a\n", "a.static_rnn"),
        (TF + "run = tf.nn.static_rnn\nif flag:\n    run = mine\n", "run"),
        (TF + "from tensorflow.nn import static_rnn\nfrom mine import *\n", "static_rnn"),
    ],
)
def test_look_alikes(imports, function):
    code = UNROLLED.replace("tf.nn.static_rnn", function)
    assert_declines(code, "not sure to be TensorFlow's", imports)


def test_a_patched_tensorflow():
    assert_declines("tf.nn.static_rnn = mine\n" + UNROLLED, "line 2 replaces static_rnn")


def test_mentions_that_are_not_calls_are_not_findings():
    assert migrate(TF + "# tf.nn.static_rnn(cell, x)\nprint('static_rnn(x)')\n").findings == []
