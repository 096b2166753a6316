"""The quick look skips only files in which the rules themselves find nothing."""

import ast
import itertools

import pytest

from tfnpu_migrate.analysis.module import Module
from tfnpu_migrate.base.options import PLACEMENT_CODES, Options
from tfnpu_migrate.base.project_facts import ProjectFacts
from tfnpu_migrate.placement import screening
from tfnpu_migrate.rules import registry

TF, TFNPU, OURS = "import tensorflow as tf\n", "import tfnpu\n", "tfnpu.session_config()"
GUARD = 'if __name__ == "__main__":\n    tf.ones(1)\n'
HEADS = ["", TFNPU, "import other as tfnpu\n", TFNPU + "tfnpu = 1\n", "def f():\n    " + TFNPU]
QUIET = [
    "def build():\n    print(tf.ones(1))  # in a Session\n",
    f"tf.Session(config={OURS})\n",
    f"tf.estimator.RunConfig(session_config={OURS})\n",
    "tf.estimator.DNNClassifier(config=run)\n",
    "tfnpu.select_device()\n" + GUARD,
]
OTHERS = [
    GUARD,
    "print(tf.ones(1))\n",
    "def f(x=model.fit()):\n    pass\n",
    "tf.Session()\n",
    "f'{tf.Session()}'\n",
    f"tf.Session('', None, mine, config={OURS})\n",
    f"tf.Session(session_config={OURS})\n",
    f"make = tf.Session\nmake()\ntf.Session(config={OURS})\n",
    "from tensorflow import Session as S\nS()\n",
    "tf.estimator.Estimator(f, config=None)\n",
    f"run = tf.estimator.RunConfig(session_config={OURS})\nrun.replace(session_config=mine)\n",
    "boss = tf.train.Supervisor()\nboss.managed_session()\n",
    "def f():\n    from npu_bridge.npu_init import util\n",
    "import os, hccl.manage\n",
]


@pytest.mark.parametrize("body", QUIET + OTHERS)
def test_a_settled_file_has_no_finding(body):
    options, was_found = Options(select=PLACEMENT_CODES), False
    rules = [rule for rule in registry.RULES if options.selects(rule.CODE)]
    for head, taken, cells in itertools.product(HEADS, [None, frozenset()], [(), (0,)]):
        text, facts = TF + head + body, ProjectFacts(taken)
        module = Module(text, options, cells, facts)
        if [finding for rule in rules for finding in rule.check(module)]:
            was_found = True
            assert not screening.is_settled(text, ast.parse(text), bool(cells), facts), text
    assert was_found or body in QUIET


@pytest.mark.parametrize("body", QUIET)
def test_libraries_and_rewritten_files_are_settled(body):
    text = TF + TFNPU + body
    assert screening.is_settled(text, ast.parse(text), False, ProjectFacts())
