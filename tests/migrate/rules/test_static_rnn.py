import pytest

from tests.migrate.checks import LOOP, OURS, TF, UNROLLED, assert_declines, assert_rewrites
from tfnpu_migrate.core import migrate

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
        "from helpers import static_rnn\n" + ASCEND_BEFORE,
        "from helpers import npu_unstack\n" + ASCEND_BEFORE,
        "from helpers import npu_stack\n" + ASCEND_BEFORE,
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
    ],
)
def test_arguments_stay_as_written(before, after):
    assert_rewrites(UNROLLED.replace("cell, steps", before), LOOP.replace("cell, inputs=x", after))


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("cell, steps, *rest", "`*` hides"),
        ("cell, steps, **options", "`**` hides"),
        ("cell, steps, time_major=False", "do not fit"),
        ("cell, steps, inputs=steps", "do not fit"),
        ("cell", "no `inputs`"),
    ],
)
def test_arguments_that_cannot_be_matched(arguments, reason):
    assert_declines(UNROLLED.replace("cell, steps", arguments), reason)


def test_a_declined_call_does_not_hold_back_its_neighbour():
    other = "rest = tf.nn.static_rnn(cell, frames)\n"
    migration = migrate(TF + UNROLLED + other)
    assert migration.text == TF + OURS + LOOP + other
    assert [(f.line, f.column, f.code) for f in migration.findings] == [
        (3, 14, "NPU001"),
        (5, 8, "NPU001"),
    ]
    assert [(f.line, f.column) for f in migration.remaining] == [(4, 8)]
