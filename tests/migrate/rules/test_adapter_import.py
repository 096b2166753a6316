import pytest

from tests.migrate.checks import TF
from tests.migrate.placing import PLACED, STAR, TFNPU, place, placed, reason

STAR_2 = "from npu_device.compat.v1.npu_init import *\n"
OPS = "from npu_bridge.estimator import npu_ops\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (STAR + OPS + "import npu_bridge\n", PLACED),
        ("import npu_device  # for later\nx = 1\n", "# for later\nx = 1\n"),
        (
            "import os, npu_bridge; x = 1\n",
            "import os; import tfnpu; tfnpu.place_sessions(); x = 1\n",
        ),
        ("if npu:\n    import npu_device\n", "if npu:\n    pass\n"),
        ("if True:\n    " + STAR, "if True:\n    import tfnpu\n    tfnpu.place_sessions()\n"),
        (STAR + "tf.ones(os.sep)\n", "import os\n" + TF + PLACED + "tf.ones(os.sep)\n"),
        (TF + STAR + "tf.ones(1)\n", TF + PLACED + "tf.ones(1)\n"),
        (STAR + TF + "tf.ones(1)\n", PLACED + TF + "tf.ones(1)\n"),
        (STAR + "os.sep\nimport os\n", "import os\n" + PLACED + "os.sep\nimport os\n"),
        (STAR + "with open('a') as session:\n    session.run()\n", None),
        (STAR + "def f(backend, util):\n    return backend, util\n", None),
        (STAR + "import util\nutil.load()\n", None),
        (
            TF + STAR_2 + "tf.ones(1)\n",
            TF + "import tensorflow.compat.v1 as tf\n" + PLACED + "tf.ones(1)\n",
        ),
        (
            STAR_2 + "backend.get_session()\n",
            f"from keras import backend\n{PLACED}backend.get_session()\n",
        ),
        (
            STAR + "backend.get_session()\n",
            f"from tensorflow.python.keras import backend\n{PLACED}backend.get_session()\n",
        ),
        (STAR + "from hccl.manage.api import get_rank_id\n", PLACED),
        (
            "from npu_bridge.npu_init import (  # ours\n    RewriterConfig as R,\n)\n",
            "# ours\nfrom tensorflow.core.protobuf.rewriter_config_pb2 import RewriterConfig as R\n"
            + PLACED,
        ),
        (
            "import npu_device\nnpu_device.compat.enable_v1()\n",
            PLACED
            + "from tensorflow.compat.v1 import disable_v2_behavior\ndisable_v2_behavior()\n",
        ),
        (
            STAR + "session.Session(config=npu_config_proto())\n",
            f"from tensorflow.python.client import session\n{PLACED}"
            "session.Session(config=tfnpu.session_config())\n",
        ),
    ],
)
def test_goes(before, after):
    assert placed(before) == (after or before.replace(STAR, PLACED))


@pytest.mark.parametrize(
    ("code", "names"),
    [
        (STAR + "npu_ops.LARS(1, 0.5)\nNPUEstimator()\n", "NPUEstimator, npu_ops.LARS"),
        (STAR + OPS + "def f(x):\n    return npu_ops.LARS(x)\n", "npu_ops.LARS"),
        (OPS + "from hccl.split.api import by_idx\nby_idx([1])\n", "hccl.split.api.by_idx"),
        ("import hccl.manage.api\nhccl.manage.api.get_rank_id()\n", "hccl.manage"),
        (STAR + "npu_of_a_newer_release()\n", "npu_of_a_newer_release"),
        (STAR + "from mine import *\nget_rank_size(mine_too)\n", "get_rank_size"),
        ("import util\n" + STAR + "util.set_value()\n", "util.set_value"),
        ("from npu_bridge.hccl.hccl_ops import *\nfrom a import *\nallreduce()\n", "allreduce"),
        (OPS + "__all__ = ['npu_ops']\n", "npu_ops (for other files)"),
        (STAR + "npu_config_proto()  # noqa: NPU101\n", "npu_config_proto"),
    ],
)
def test_stays_and_lists_the_ties(code, names):
    assert reason(code).endswith(f"tied to an NPU by {names}")


def test_says_what_it_leaves_to_another_star_import():
    migration = place(STAR + "from mine import *\nload(inputs, os.sep)\n")
    assert migration.text.startswith("import os\n" + PLACED + "from mine import *\n")
    assert migration.applied[0].notes[0].endswith("gives inputs, load")


def test_says_that_keras_loses_huaweis_dropout():
    migration = place("from npu_bridge.estimator.npu import npu_convert_dropout\n")
    assert migration.text == PLACED
    assert "draws other masks" in migration.applied[0].notes[0]


def test_an_undefined_name_is_not_blamed_on_the_adapter():
    migration = place(STAR + "def unused():\n    return xrange(3)\n")
    assert migration.text.startswith(PLACED) and migration.remaining == []
    assert migration.applied[0].notes[0].endswith("gives xrange")


def test_two_imports_in_one_block_place_the_sessions_once():
    guarded = f"if npu:\n    {OPS}    from npu_bridge.hccl import hccl_ops\n"
    assert placed(guarded) == "if npu:\n    import tfnpu\n    tfnpu.place_sessions()\n"
    assert placed(TF + guarded + "tf.Session()\n") == (
        f"{TF}{TFNPU}if npu:\n    tfnpu.place_sessions()\n"
        "tf.Session(config=tfnpu.session_config())\n"
    )


def test_keeps_what_other_files_take():
    assert placed(STAR, taken=frozenset({"tf", "len", "helper"})) == TF + PLACED
    assert "npu_ops (for other files)" in reason(STAR, taken=frozenset({"npu_ops"}))


def test_an_import_under_try_stays():
    code = f"try:\n    {STAR}    found = True\nexcept ImportError:\n    found = False\n"
    assert place(code).findings == []


def test_line_ends_survive_and_tfnpu_is_imported_once():
    before = (STAR + TF + "tf.Session()").replace("\n", "\r\n")
    after = PLACED + TF + "tf.Session(config=tfnpu.session_config())"
    assert place(before).text == after.replace("\n", "\r\n")
    assert placed(TFNPU + STAR) == PLACED
