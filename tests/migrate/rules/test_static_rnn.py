import pytest

from tests.migrate.checks import LOOP, OURS, TF, UNROLLED, assert_declines, assert_rewrites
from tests.migrate.rewriting import assert_becomes, function, rewritten
from tfnpu_migrate.base.options import Options
from tfnpu_migrate.pipeline.core import migrate

HUAWEIS = "from npu_bridge.estimator.npu import npu_rnn\n"
ASCEND_BEFORE = """\
from npu_bridge.npu_init import *
inputs = npu_unstack(self.encoder_emb_inp, axis=0)
encoder_outputs , encoder_state = static_rnn(
    cell,
    inputs,
    dtype= dtype,
    sequence_length = sequence_length
     )
encoder_outputs = npu_stack( encoder_outputs, axis=0 )
"""
ASCEND_AFTER = """\
from npu_bridge.npu_init import *
from tfnpu import npu_rnn
encoder_outputs , encoder_state = npu_rnn.npu_dynamic_rnn(
    cell,
    inputs=self.encoder_emb_inp,
    dtype= dtype,
    sequence_length = sequence_length
     )
"""


def test_ascends_documented_example():
    assert migrate(ASCEND_BEFORE).text == ASCEND_AFTER


@pytest.mark.parametrize(
    "text",
    [
        ASCEND_BEFORE.replace("npu_bridge.npu_init", "helpers"),
        ASCEND_BEFORE.partition("\n")[2],
        "from helpers import *\n" + ASCEND_BEFORE,
    ],
)
def test_ascends_names_prove_nothing_if_they_could_come_from_elsewhere(text):
    assert_declines(text, "left alone", imports="")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("cell, steps, start, tf.float32", "cell, x, start, tf.float32"),
        ("cell, steps, dtype=tf.float32", "cell, inputs=x, dtype=tf.float32"),
        ("inputs = steps, cell=cell", "inputs = x, cell=cell"),
        ("cell, (steps)", "cell, inputs=(x)"),
        ("cell, steps, *rest, **options", "cell, x, *rest, **options"),
    ],
)
def test_arguments_stay_as_written(before, after):
    assert_rewrites(UNROLLED.replace("cell, steps", before), LOOP.replace("cell, inputs=x", after))


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("cell, *rest, steps", "`*` hides"),
        ("cell, **options", "`**` hides"),
        ("cell, steps, time_major=False", "do not fit"),
        ("cell, steps, inputs=steps", "do not fit"),
        ("cell", "no `inputs`"),
    ],
)
def test_arguments_that_cannot_be_matched(arguments, reason):
    assert_declines(UNROLLED.replace("cell, steps", arguments), reason)


def test_a_declined_call_does_not_hold_back_its_neighbour():
    other = "rest = tf.nn.static_rnn(*arguments)\n"
    migration = migrate(TF + UNROLLED + other)
    assert migration.text == TF + OURS + LOOP + other
    assert [(f.line, f.column, f.code) for f in migration.findings] == [
        (3, 14, "NPU001"),
        (5, 8, "NPU001"),
    ]
    assert [(f.line, f.column) for f in migration.remaining] == [(4, 8)]


def test_a_projects_own_copy_moves_only_on_request_and_its_helpers_stay():
    helpers = "from mine import npu_stack, npu_unstack\n"
    text = "from mine.rnn import static_rnn\n" + helpers + ASCEND_BEFORE.partition("\n")[2]
    migration = migrate(text)
    assert migration.text == text
    [finding] = migration.remaining
    assert finding.unsafe
    assert "variable names may change" in finding.notes[0]

    result = rewritten(text, unsafe_fixes=True)
    assert result.startswith(helpers + OURS + "inputs = npu_unstack(")
    assert "npu_rnn.stack_steps(inputs)" in result
    assert "unstack_steps(encoder_outputs)\nencoder_outputs = npu_stack(" in result


def test_calls_inside_a_copy_never_move():
    text = "from .core import static_rnn\ndef static_bidirectional_rnn(c, x):\n  static_rnn(c, x)\n"
    migration = migrate(text, Options(unsafe_fixes=True))
    assert migration.text == text
    assert "inside the project's own" in migration.remaining[0].message


def test_stacking_the_outputs_of_an_unknown_cell_is_a_stated_assumption():
    [unknown] = migrate(TF + UNROLLED).findings
    [known] = migrate(TF + function(UNROLLED)).findings
    assert any("output is one tensor" in note for note in unknown.notes)
    assert known.notes == ()


def test_ascends_documented_example_for_ascend():
    assert rewritten(ASCEND_BEFORE, target="ascend") == ASCEND_AFTER.replace(OURS, "")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (UNROLLED, LOOP),
        ("return RNN(x)[0]", "return tf.unstack(LOOP(tf.stack(x))[0])"),
        ("RNN(tf.unstack(x, axis=1))[1]", "LOOP(tf.stack(tf.unstack(x, axis=1)))[1]"),
        ("RNN(tf.unstack(x, 7))[1]", "LOOP(tf.stack(tf.unstack(x, 7)))[1]"),
    ],
)
def test_for_ascend_only_huaweis_six_arguments_are_used(before, after):
    assert_becomes(before, after, target="ascend", added=HUAWEIS)


def test_for_ascend_tensorflow_is_imported_if_need_be():
    text = "import npu_device\nfrom tensorflow.nn import static_rnn\nstatic_rnn(cell, x)\n"
    assert rewritten(text, target="ascend") == (
        "import npu_device\n"
        "from npu_device.compat.v1.estimator.npu import npu_rnn\n"
        "import tensorflow as tf\n"
        "npu_rnn.npu_dynamic_rnn(cell, tf.stack(x))\n"
    )


def test_for_ascend_steps_that_are_tuples_are_left_alone():
    [finding] = migrate(TF + function("RNN(list(zip(x, y)))"), Options(target="ascend")).remaining
    assert "cannot take tuples" in finding.message
