import pytest

from tests.migrate.checks import LOOP, TF, UNROLLED
from tests.migrate.placing import PLACED, STAR, place, placed, reason

CODE = "NPU103"
ALIASED = "from tfnpu import npu_rnn as tfnpu_rnn\n"
CALL = "npu_rnn.npu_dynamic_rnn(cell, x, None, scope='a')\n"


@pytest.mark.parametrize(
    "imports",
    [
        STAR,
        "from npu_bridge.estimator.npu import npu_rnn\n",
        "from npu_device.compat.v1.estimator.npu import npu_rnn\n",
    ],
)
def test_becomes_ours_beside_a_static_rnn(imports):
    header = TF + "from model import cell, x\n"
    result = placed(imports + header + CALL + UNROLLED)
    assert result == PLACED + header + ALIASED + (CALL + LOOP).replace("npu_rnn.", "tfnpu_rnn.")


def test_the_function_imported_by_itself():
    code = "from npu_bridge.estimator.npu.npu_rnn import npu_dynamic_rnn as run\nrun(cell, x)\n"
    assert placed(code) == PLACED + "from tfnpu import npu_rnn\nnpu_rnn.npu_dynamic_rnn(cell, x)\n"


def test_points_to_verify_for_a_cell_out_of_sight():
    [finding] = place(STAR + "from cells import cell\n" + CALL, CODE).applied
    assert "`tfnpu verify SCRIPT`" in finding.notes[0]


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("cell = tf.nn.rnn_cell.DropoutWrapper(inner, seed=1)\n", "seed"),
        ("x = tf.unstack(y)\n", "list"),
    ],
)
def test_declines_what_ours_would_compute_differently(code, why):
    assert why in reason(STAR + code + CALL, CODE)


def test_ignores_a_look_alike():
    assert place("from mine import npu_rnn\n" + CALL, CODE).findings == []
