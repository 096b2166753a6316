from textwrap import indent

import pytest

from tests.migrate.checks import LOOP, OURS, TF, UNROLLED, assert_rewrites
from tests.migrate.rewriting import rewritten
from tfnpu_migrate.pipeline.core import migrate

STAR = "from npu_bridge.npu_init import *\n"
ALIASED = "from tfnpu import npu_rnn as tfnpu_rnn\n"
ALIASED_LOOP = LOOP.replace("npu_rnn.", "tfnpu_rnn.")


@pytest.mark.parametrize(
    "imports",
    [
        TF + STAR,
        STAR + TF,
        TF + OURS + STAR,
        TF + "try:\n    " + STAR + "except ImportError:\n    pass\n",
        "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = ''\n" + TF,
    ],
)
def test_goes_after_the_imports_that_precede_the_call(imports):
    assert_rewrites(UNROLLED + "import sys\n", LOOP + "import sys\n", imports)


def test_is_not_repeated():
    assert migrate(OURS + TF + UNROLLED).text == OURS + TF + LOOP


def test_takes_another_name_if_a_star_import_comes_later():
    assert rewritten(TF + UNROLLED + STAR) == TF + ALIASED + ALIASED_LOOP + STAR


@pytest.mark.parametrize("header", ["#!/usr/bin/env python\n", '"""Docstring."""\n'])
def test_goes_at_the_top_of_a_file_without_imports(header):
    def cached(code):
        return "@cached\ndef f():\n" + indent(TF + code, "    ")

    assert migrate(header + cached(UNROLLED)).text == header + OURS + cached(LOOP)


@pytest.mark.parametrize(
    "code",
    [
        "npu_rnn = 1\n",
        "def f(npu_rnn): pass\n",
        "from npu_bridge.estimator.npu import npu_rnn\n",
        STAR + "npu_rnn.npu_dynamic_rnn(cell, x)\n",
    ],
)
def test_never_takes_the_name_from_something_else(code):
    result = rewritten(TF + code + UNROLLED)
    assert result.replace(ALIASED, "", 1) == TF + code + ALIASED_LOOP
    assert ALIASED in result


@pytest.mark.parametrize(
    ("before", "function", "after"),
    [
        ("from tensorflow.contrib import rnn\n", "rnn.static_rnn", ""),
        ("from tensorflow.nn import static_rnn  # old\n", "static_rnn", "# old\n"),
        (
            "from tensorflow.nn import static_rnn, a\n",
            "static_rnn",
            "from tensorflow.nn import a\n",
        ),
        ("from tensorflow.nn import a, static_rnn as b\n", "b", "from tensorflow.nn import a\n"),
        ("from tensorflow.contrib import rnn\nrun = rnn.static_rnn\n", "run", ""),
    ],
)
def test_removes_what_the_fix_made_dead(before, function, after):
    text = TF + before + UNROLLED.replace("tf.nn.static_rnn", function)
    assert rewritten(text) == TF + after + OURS + LOOP


@pytest.mark.parametrize(
    "code",
    [
        "from tensorflow.contrib import rnn\ncell = rnn.GRUCell(4)\n",
        "from tensorflow.contrib import rnn\n__all__ = ['rnn']\n",
        "try:\n    from tensorflow.contrib import rnn\nexcept ImportError:\n    pass\n",
    ],
)
def test_keeps_imports_that_are_used_or_fill_a_block_and_those_that_were_unused(code):
    code = "from tensorflow import nn\n" + code
    result = rewritten(TF + code + UNROLLED.replace("tf.nn.", "rnn."))
    assert result.replace(OURS, "") == TF + code + LOOP


LEGACY = "os.environ['TF_USE_LEGACY_KERAS'] = '1'\n"


def function(name, code):
    return f"def {name}(cell, x):\n" + indent(code, "    ")


def test_follows_tensorflow_into_functions_if_the_file_sets_the_environment():
    def script(code):
        return "import os\n" + function("f", code) + function("g", code) + LEGACY

    assert migrate(script(TF + UNROLLED)).text == script(TF + OURS + LOOP)


def test_follows_a_later_import_of_tensorflow_if_the_file_sets_the_environment():
    before = "import os\n" + function("f", UNROLLED) + LEGACY + TF
    assert migrate(before).text == "import os\n" + function("f", LOOP) + LEGACY + TF + OURS


def test_stays_at_the_top_if_tensorflow_is_imported_in_a_branch():
    def script(code):
        return function("f", "if x:\n    " + TF + code) + LEGACY

    assert migrate("import os\n" + script(UNROLLED)).text == "import os\n" + OURS + script(LOOP)
