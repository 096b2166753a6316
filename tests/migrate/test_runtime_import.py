from textwrap import indent

import pytest

from tests.migrate.checks import LOOP, OURS, TF, UNROLLED, assert_declines, assert_rewrites
from tfnpu_migrate.core import migrate

STAR = "from npu_bridge.npu_init import *\n"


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


def test_also_follows_a_star_import_below_the_call():
    assert_rewrites(UNROLLED + STAR, LOOP + STAR + OURS)


@pytest.mark.parametrize("header", ["#!/usr/bin/env python\n", '"""Docstring."""\n'])
def test_goes_at_the_top_of_a_file_without_imports(header):
    def function(code):
        return "@cached\ndef f():\n" + indent(TF + code, "    ")

    assert migrate(header + function(UNROLLED)).text == header + OURS + function(LOOP)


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
    assert_declines(code + UNROLLED, "`npu_rnn` means something else")


def test_declines_where_no_import_fits_between_a_star_import_and_the_call():
    assert_declines("if main:\n" + indent(STAR + UNROLLED, "    "), "may rebind `npu_rnn`")
