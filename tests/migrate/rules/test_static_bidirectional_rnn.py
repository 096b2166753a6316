import pytest

from tests.migrate.checks import TF
from tests.migrate.rewriting import assert_becomes, function
from tfnpu_migrate.base.options import Options
from tfnpu_migrate.pipeline.core import migrate

BEFORE = "tf.nn.static_bidirectional_rnn(cell, cell, "
AFTER = "npu_rnn.npu_bidirectional_dynamic_rnn(cell, cell, "


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            f"out, _, _ = {BEFORE}tf.unstack(x, axis=1))\nreturn out[-1]",
            f"out, _, _ = {AFTER}inputs=x, time_major=False)\nreturn out[:, -1]",
        ),
        (f"_, _, state = {BEFORE}x)", f"_, _, state = {AFTER}IN(x))"),
        (f"r = {BEFORE}x)", f"r = {AFTER}IN(x))\nr = OUT(r[0]), r[1], r[2]"),
        (
            f"return {BEFORE}x)",
            f"outputs, state_fw, state_bw = {AFTER}IN(x))\nreturn OUT(outputs), state_fw, state_bw",
        ),
    ],
)
def test_rewrites(before, after):
    assert_becomes(before, after)


def test_huawei_has_no_such_function():
    [finding] = migrate(TF + function(f"{BEFORE}x)"), Options(target="ascend")).remaining
    assert (finding.code, finding.fix) == ("NPU002", ())
    assert "use --target tfnpu" in finding.message


@pytest.mark.parametrize(
    ("more", "left"),
    [
        ("", ""),
        ("        # Old.\n", "    # Old.\n"),
        ("        warn()\n", "    try:\n        pass\n    except:\n        warn()\n"),
    ],
)
def test_an_alias_that_is_chosen_in_a_try_goes(more, left):
    migration = migrate(
        "import tensorflow as tf\ndef layer(fw, bw, steps):\n"
        "    try:\n        fn = tf.contrib.rnn.static_bidirectional_rnn\n"
        f"    except:\n{more}        fn = tf.nn.bidirectional_rnn\n"
        "    return fn(fw, bw, steps, dtype=tf.float32)[1]\n"
    )
    assert f"steps):\n{left}    return npu_rnn." in migration.text
    assert migration.remaining == migrate(migration.text).findings == []
