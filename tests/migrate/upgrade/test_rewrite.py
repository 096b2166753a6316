"""What `--tf2` makes of one file."""

import random

import pytest

from tests.migrate.checks import TF
from tfnpu_migrate.base.findings import Edit, apply_edits
from tfnpu_migrate.base.options import OPT_IN_CODES, TF2_CODES, Options
from tfnpu_migrate.base.positions import compose
from tfnpu_migrate.base.project_facts import ProjectFacts
from tfnpu_migrate.pipeline.core import migrate

KERAS_2 = 'import os\nos.environ["TF_USE_LEGACY_KERAS"] = "1"\n'
V1 = "import tensorflow.compat.v1 as tf\n"
OFF = "tf.disable_v2_behavior()\n"
RECIPE = KERAS_2 + V1 + OFF
OLD = "tf.placeholder(x)\n"


def upgrade(text, codes=TF2_CODES, taken_by_importers=None, **options):
    options = Options(select=frozenset(codes), **options)
    facts = ProjectFacts(taken_by_importers)
    migration = migrate(text, options, facts=facts)
    assert apply_edits(text, migration.edits) == migration.text
    assert migrate(migration.text, options, facts=facts).edits == []
    return migration


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("tf.contrib.rnn.GRUCell(1)", "tf.nn.rnn_cell.GRUCell(1)"),
        ("class A(tf.contrib.rnn.RNNCell): pass", "class A(tf.nn.rnn_cell.RNNCell): pass"),
        ("tf.compat.v1.nn.relu", "tf.nn.relu"),
        ("def f(): tf.disable_v2_behavior()", "def f(): tf.disable_v2_behavior()"),
        ("from tensorflow.python.ops import control_flow_ops as c\nc.case", "tf.case"),
        ("é = 'ü', f'{tf.contrib.rnn.GRUCell}'", "é = 'ü', f'{tf.nn.rnn_cell.GRUCell}'"),
        ("def f(tf): tf.contrib.rnn.GRUCell", "def f(tf): tf.contrib.rnn.GRUCell"),
        ("[tf.contrib.a for tf in b]", "[tf.contrib.a for tf in b]"),
        ("from tensorflow import nn, flags", "from tensorflow.compat.v1 import nn, flags"),
        ("from tensorflow.layers import dense as d", "d = tf.layers.dense"),
        (
            "from tensorflow.contrib.rnn import (GRUCell,  # ours\n    LSTMCell as L)",
            "from tensorflow.compat.v1.nn.rnn_cell import (GRUCell,  # ours\n    LSTMCell as L)",
        ),
        (
            "from tensorflow.contrib.rnn import (GRUCell,  # ours\n    LSTMBlockCell)",
            "# ours\nfrom tensorflow.compat.v1.nn.rnn_cell import GRUCell\n"
            "from tfnpu.contrib.rnn import LSTMBlockCell",
        ),
        (
            "from tensorflow.contrib import legacy_seq2seq as s\ns.rnn_decoder()",
            "from tfnpu.contrib import legacy_seq2seq as s\ns.rnn_decoder()",
        ),
        (
            "from tensorflow.contrib import rnn\nrnn.GRUCell, rnn.EmbeddingWrapper",
            "from tfnpu import contrib\ntf.nn.rnn_cell.GRUCell, contrib.rnn.EmbeddingWrapper",
        ),
        (
            "def f(contrib):\n    from tensorflow.contrib import rnn\n"
            "    rnn.GRUCell, rnn.GRUBlockCell",
            "def f(contrib):\n    from tfnpu import contrib as tfnpu_contrib\n"
            "    tf.nn.rnn_cell.GRUCell, tfnpu_contrib.rnn.GRUBlockCell",
        ),
        ("c = tf.contrib\nr = c.rnn\nr.GRUCell", "r = tf.nn.rnn_cell\nr.GRUCell"),
        (
            "import tensorflow.contrib.slim as slim\nslim.conv2d",
            "import tf_slim as slim\nslim.conv2d",
        ),
        ("if a:\n    slim = tf.contrib.slim  # unused", "if a:\n    pass  # unused"),
        ("a = 1; slim = tf.contrib.slim", "a = 1; pass"),
        (
            "from tensorflow.python.ops import array_ops as a\na.stack, a.reshape",
            "from tensorflow.python.ops import array_ops as a\ntf.stack, a.reshape",
        ),
        (
            "import keras.backend as K, sys\nfrom keras.layers.core import *",
            "from tensorflow.compat.v1.keras import backend as K\nimport sys\n"
            "from tensorflow.compat.v1.keras.layers import *",
        ),
        (
            "import keras\nkeras.utils.np_utils.to_categorical",
            "from tensorflow.compat.v1 import keras\ntf.keras.utils.to_categorical",
        ),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_spellings(before, after, newline):
    migration = upgrade(f"{TF}{OLD}{before}".replace("\n", newline))
    assert migration.text == f"{RECIPE}{OLD}{after}".replace("\n", newline)
    assert migration.remaining == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            '"""Doc."""\nfrom __future__ import division\nimport os\nimport hub\n' + TF,
            f'"""Doc."""\nfrom __future__ import division\n{KERAS_2}import hub\n{V1}{OFF}',
        ),
        ("os = 1\n" + TF, "os = 1\n" + RECIPE.replace("os\nos", "os as _os\n_os")),
        (V1 + OFF, RECIPE),
        (
            "try:\n    import tensorflow as tf\nexcept ImportError:\n    tf = None\n",
            f"{KERAS_2}try:\n    {V1}    {OFF}except ImportError:\n    tf = None\n",
        ),
        ("from utils import *\n", f"{KERAS_2}from utils import *\n{V1}{OFF}"),
        (TF + "tf.enable_eager_execution()\n", RECIPE + "tf.enable_eager_execution()\n"),
    ],
)
def test_the_recipe_goes_where_it_takes_effect_first(before, after):
    assert upgrade(before + OLD).text == after + OLD


def test_a_function_that_imports_tensorflow_gets_the_switch():
    body = "@cache\ndef f():\n    {}    tf.Session()\n"
    assert upgrade(body.format(TF)).text == KERAS_2 + body.format(f"{V1}    {OFF}")


@pytest.mark.parametrize(
    "code",
    [
        TF + "tf.matmul(a, b)\n",
        TF + "tf.random.set_seed(1)\ntf.compat.v1.placeholder(x)\n",
        TF + "tf.compat.v1.Session(config=tf.compat.v1.ConfigProto())\n",
        TF + "try:\n    tf.set_random_seed(1)\nexcept AttributeError:\n    pass\n",
        TF + "with tf.GradientTape():\n    tf.compat.v1.get_variable('a')\n",
        TF + "tf.raw_ops.Sum(input=x, axis=1, keep_dims=True)\n",
        TF + "tf.keras.layers.GRU(3)\n",
        "import keras\nkeras.ops.sum(x)\n",
        TF + OLD + "# tfnpu-migrate: noqa\n",
    ],
)
def test_other_code_stays(code):
    migration = upgrade(code)
    assert (migration.text, migration.findings) == (code, [])


def test_code_that_was_ported_keeps_the_meaning_of_its_names():
    code = TF + "tf.compat.v1.disable_eager_execution()\ntf.nn.dropout(x, 0.1)\n"
    assert upgrade(code).text == KERAS_2 + code


@pytest.mark.parametrize(
    ("code", "name", "advice"),
    [
        ("from tensorflow.examples.tutorials.mnist import input_data", "mnist", "keras.datasets"),
        ("tf.estimator.Estimator(f)", "tf.estimator.Estimator", "MonitoredTrainingSession"),
        ("from tensorflow.contrib import crf\ncrf.crf_decode()", "crf.crf_decode", "copy its"),
        ("from tensorflow.contrib import resampler", "contrib.resampler", "1.15"),
        ("from tensorflow.contrib import rnn\ngetattr(rnn, name)", "contrib.rnn", "1.15"),
        ("from tensorflow.contrib import rnn\nrnn = rnn.GRUCell(1)", "contrib.rnn", "directly"),
        ("from keras.utils import conv_utils", "conv_utils", "public name"),
        ("eval('tf.contrib.rnn.' + name)", "tf.contrib", "import it directly"),
        ("import_module(f'tensorflow.contrib.{name}')", "tf.contrib", "import it directly"),
        ("getattr(tf, 'contrib')", "tf.contrib", "import it directly"),
        ("from tensorflow.python.framework.tensor_shape import scalar", "scalar", "1.15"),
        ("from npu_bridge.npu_init import *", "npu_bridge", "--place-devices"),
    ],
)
def test_an_obstacle_is_reported_and_left(code, name, advice):
    migration = upgrade(TF + OLD + code)
    [finding] = migration.remaining
    assert migration.text == RECIPE + OLD + code
    assert finding.code == "NPU203" and name in finding.message and advice in finding.message


def test_what_remains_of_contrib_is_reached_outside_compat_v1():
    migration = upgrade(TF + "x = tf.contrib.crf.crf_decode(a)\n")
    assert migration.text == (
        f"{KERAS_2}{V1}import tensorflow\n{OFF}x = tensorflow.contrib.crf.crf_decode(a)\n"
    )
    assert [(f.line, f.column) for f in migration.remaining] == [(6, 5)]
    assert [(f.line, f.column) for f in migration.findings if f.code == "NPU203"] == [(2, 5)]


def test_layers_stay_with_one_that_cannot_move():
    code = "from tensorflow.contrib import slim\nslim.conv2d, slim.batch_norm, {}.l2_regularizer\n"
    migration = upgrade(TF + code.format("slim"))
    assert migration.text == RECIPE + code.format("tf_slim").replace("\n", "\nimport tf_slim\n", 1)
    assert "together with tf.contrib.slim.batch_norm" in migration.remaining[0].message


def test_a_module_that_another_file_takes_stays():
    code = "from tensorflow.contrib import rnn\n"
    migration = upgrade(TF + code, taken_by_importers=frozenset({"rnn"}))
    assert migration.text == RECIPE + code
    assert [finding.code for finding in migration.remaining] == ["NPU203"]


def test_moving_a_keras_lstm_warns_of_its_names_and_its_default():
    applied = upgrade(f"{TF}{OLD}import keras\nkeras.layers.LSTM(1)").applied
    names, default = [note for finding in applied for note in finding.notes]
    assert "lstm/lstm_cell/kernel" in names
    assert "recurrent_activation" in default


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("tf.keras.losses.CosineSimilarity()", "opposite sign"),
        ("model.compile(loss='cosine_proximity')", "opposite sign"),
        ("model.compile('adagrad')", "initial_accumulator_value=0.0"),
        ("tf.keras.layers.CuDNNLSTM(3)", "needs a GPU"),
    ],
)
def test_what_the_recipe_cannot_keep_gets_a_note(code, words):
    [note] = [note for finding in upgrade(TF + OLD + code).applied for note in finding.notes]
    assert words in note


def test_a_star_import_of_tensorflow():
    text = upgrade("from tensorflow import *\nplaceholder(x), contrib.rnn.GRUCell\n").text
    assert text == (
        f"{KERAS_2}from tensorflow.compat.v1 import *\n{V1}{OFF}"
        "placeholder(x), tf.nn.rnn_cell.GRUCell\n"
    )


def test_a_branch_for_tensorflow_2_keeps_its_names():
    branch = "if tf.__version__ >= '2':\n    {}.random.set_seed(1)\n"
    assert upgrade(TF + OLD + branch.format("tf")).text == (
        f"{KERAS_2}{V1}import tensorflow\n{OFF}{OLD}{branch.format('tensorflow')}"
    )


def test_one_name_can_opt_out():
    text = upgrade(TF + OLD + "tf.contrib.rnn.GRUCell  # noqa: NPU202, NPU203\n").text
    assert "\ntensorflow.contrib.rnn.GRUCell  # noqa" in text


def test_new_homes_without_the_recipe():
    text = upgrade(TF + "tf.contrib.rnn.GRUCell\n", ["NPU202"]).text
    assert text == TF + "tf.compat.v1.nn.rnn_cell.GRUCell\n"


def test_with_the_rules_for_devices():
    before = "from npu_bridge.npu_init import *\ntf.InteractiveSession()\n"
    lines = upgrade(before, OPT_IN_CODES).text.splitlines(keepends=True)
    assert "".join(lines[:4]) == RECIPE
    assert "tfnpu.session_config(tf.ConfigProto(" in lines[-1]


@pytest.mark.parametrize("name", ["cudnn_rnn.CudnnGRU", "rnn.stack_bidirectional_rnn"])
def test_a_name_that_moves_is_not_also_reported(name):
    code = f"{TF}tf.contrib.{name}(a, b)\n"
    assert "--tf2" in migrate(code).findings[0].message
    migration = upgrade(code, {*TF2_CODES, "NPU004", "NPU007"})
    assert {finding.code for finding in migration.findings} == {"NPU201", "NPU202"}


def test_without_the_flag_a_note_says_that_the_file_needs_it():
    code = V1 + "from tensorflow.contrib import rnn\nrnn.static_rnn({}, steps)\n"
    [finding] = migrate(code.format("rnn.BasicLSTMCell(8)")).applied
    assert finding.notes == (
        "TensorFlow 2 has no tf.contrib.rnn.BasicLSTMCell, so this file needs --tf2 to run there",
    )
    assert migrate(code.format("tf.nn.rnn_cell.GRUCell(8)")).applied[0].notes == ()


def test_composed_edits_do_what_both_do():
    rng = random.Random(0)

    def edits(text):
        cuts = sorted(rng.choices(range(len(text) + 1), k=6))
        return [Edit(a, b, "XYZ"[: rng.randrange(4)]) for a, b in zip(cuts[::2], cuts[1::2])]

    for _ in range(500):
        text = "abcdefghijkl"
        first = edits(text)
        second = edits(apply_edits(text, first))
        expected = apply_edits(apply_edits(text, first), second)
        assert apply_edits(text, compose(text, first, second)) == expected
