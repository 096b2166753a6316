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
