import pytest

from tests.migrate.checks import TF
from tfnpu_migrate.base.options import Options
from tfnpu_migrate.pipeline.core import migrate

ORIGINAL = "tf.contrib.cudnn_rnn.CudnnCompatibleGRUCell"
CALL = f"cell = {ORIGINAL}(4, reuse=tf.AUTO_REUSE)\n"
OURS = "from tfnpu import CudnnCompatibleGRUCell\n"
SWAPPED = "cell = CudnnCompatibleGRUCell(4, reuse=tf.AUTO_REUSE)\n"


def test_call_becomes_ours():
    migration = migrate(TF + CALL)
    assert migration.text == TF + OURS + SWAPPED
    assert migration.remaining == []


@pytest.mark.parametrize(
    "code",
    [
        "from tensorflow.contrib.cudnn_rnn import CudnnCompatibleGRUCell as Cell\nCell(4)\n",
        "from tensorflow.contrib.cudnn_rnn import CudnnCompatibleGRUCell\n"
        "CudnnCompatibleGRUCell(4)\n",
        "from tensorflow.contrib.cudnn_rnn.python.ops import cudnn_rnn_ops as ops\n"
        "ops.CudnnCompatibleGRUCell(4)\n",
    ],
)
def test_import_that_the_swap_made_dead_goes(code):
    migration = migrate(code)
    assert "contrib" not in migration.text
    assert migration.text.startswith("from tfnpu import CudnnCompatibleGRUCell")
    assert migration.remaining == []


def test_subclass_is_reported_and_calls_still_move():
    subclass = f"class Mine({ORIGINAL}): pass\n"
    migration = migrate(TF + CALL + subclass)
    assert migration.text == TF + OURS + SWAPPED + subclass
    [finding] = migration.remaining
    assert "a subclass" in finding.message


@pytest.mark.parametrize(
    "code",
    [
        f"isinstance(cell, {ORIGINAL})\n",
        "isinstance(cell, (int, tf.nn.rnn_cell.GRUCell))\n",
        "isinstance(cell, KINDS)\nKINDS = (tf.nn.rnn_cell.GRUCell,)\n",
        f"type(cell) is {ORIGINAL}\n",
    ],
)
def test_code_that_relies_on_the_original_keeps_the_calls(code):
    migration = migrate(TF + CALL + code)
    assert migration.text == TF + CALL + code
    assert "left alone: line 3 " in migration.findings[0].message


def test_weights_that_ours_has_too_do_not_keep_the_call():
    code = "weights = cell._gate_kernel, cell._candidate_hidden_bias\n"
    assert migrate(TF + CALL + code).text == TF + OURS + SWAPPED + code


def test_class_as_a_value_is_reported():
    [finding] = migrate(TF + f"build({ORIGINAL})\n").remaining
    assert "not a call" in finding.message


def test_name_that_may_be_another_class_stays():
    code = TF + f"Cell = {ORIGINAL}\nif flag: Cell = other\nCell(4)\n"
    [finding] = migrate(code).remaining
    assert "not sure" in finding.message


def test_target_ascend_adds_no_need_for_tfnpu():
    migration = migrate(TF + CALL, Options(target="ascend"))
    assert migration.text == TF + CALL
    assert [finding.code for finding in migration.remaining] == ["NPU003"]


def test_class_of_the_projects_own_is_no_finding():
    assert migrate("import cells\ncells.CudnnCompatibleGRUCell(4)\n").findings == []
