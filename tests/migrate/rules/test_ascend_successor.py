import pytest

from tests.migrate.placing import PLACED, STAR, place, placed, reason

OPS = "from npu_bridge.estimator import npu_ops\n"
LAYERS = "npu_bridge.estimator.npu.npu_dynamic_rnn"
LSTM = f"from {LAYERS} import DynamicRNN\n"


@pytest.mark.parametrize(
    ("imports", "use", "name"),
    [
        (STAR, "npu_ops.dropout", "dropout"),
        (OPS, "npu_ops.dropout", "dropout"),
        ("from npu_bridge.npu_init import npu_ops\n", "npu_ops.dropout", "dropout"),
        ("from npu_device.compat.v1.npu_init import *\n", "npu_ops.dropout", "dropout"),
        ("from npu_bridge.estimator.npu_ops import dropout as drop\n", "drop", "dropout"),
        (
            "import npu_bridge.estimator.npu_ops\n",
            "npu_bridge.estimator.npu_ops.dropout",
            "dropout",
        ),
        (LSTM, "DynamicRNN", "DynamicRNN"),
        (f"import {LAYERS} as fused\n", "fused.DynamicGRUV2", "DynamicGRUV2"),
    ],
)
def test_a_call_or_an_alias_becomes_ours(imports, use, name):
    code = "def f(x):\n    return {0}(x, 1)\nalias = {0}\nalias(2)\n"
    assert placed(imports + code.format(use)) == PLACED + code.format(f"tfnpu.ascend.{name}")


def test_another_star_import_does_not_hide_it():
    text = placed(STAR + "from mine import *\nnpu_ops.dropout(x, keep_prob=0.5)\n")
    assert text == PLACED + "from mine import *\ntfnpu.ascend.dropout(x, keep_prob=0.5)\n"


@pytest.mark.parametrize(
    "code",
    [
        "import npu_ops\nnpu_ops.dropout(1, 0.5)\n",
        "def f(npu_ops):\n    return npu_ops.dropout(1, 0.5)\n",
        "from mine import DynamicRNN\nDynamicRNN(1)\n",
    ],
)
def test_the_programs_own_names_stay(code):
    assert placed(STAR + code) == PLACED + code


@pytest.mark.parametrize(
    ("code", "name"),
    [
        (OPS + "npu_ops.dropout = print\n", "npu_ops.dropout"),
        (LSTM + "class Mine(DynamicRNN):\n    pass\n", "DynamicRNN"),
        (LSTM + "DynamicRNN.reshape(layer, [1])\n", "DynamicRNN.reshape"),
    ],
)
def test_a_use_of_its_insides_ties_the_file(code, name):
    assert reason(code).endswith(f"tied to an NPU by {name}")


def test_supported_options_do_not_tie_the_file():
    assert "tfnpu.ascend" in placed(LSTM + "DynamicRNN(1, t, 'LSTM', time_major=True, keep_prob=1)")


@pytest.mark.parametrize(
    ("call", "why"),
    [
        ("DynamicRNN(1, t, direction='BIDIRECTIONAL')", "any `direction` but UNIDIRECTIONAL"),
        ("DynamicRNN(1, t, 'LSTM', 'BIDIRECTIONAL')", "any `direction` but UNIDIRECTIONAL"),
        ("DynamicGRUV2(1, t, 'UNIDIRECTIONAL', 2)", "any `cell_depth` but 1"),
        ("DynamicGRUV2(1, t, **options)", "`**` may hide"),
    ],
)
def test_an_option_that_needs_a_card_ties_the_file(call, why):
    code = f"from {LAYERS} import DynamicGRUV2, DynamicRNN\n{call}\n"
    migration = place(code)
    assert migration.text == code
    assert [finding.code for finding in migration.remaining] == ["NPU104", "NPU105"]
    assert why in migration.remaining[1].message
