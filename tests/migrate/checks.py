"""Assertions on the text-to-text core, and the snippets that many tests start from."""

from textwrap import dedent

from tfnpu_migrate.pipeline.core import migrate

TF = "import tensorflow as tf\n"
OURS = "from tfnpu import npu_rnn\n"
UNROLLED = """\
steps = tf.unstack(x)
out, state = tf.nn.static_rnn(cell, steps)
out = tf.stack(out)
"""
LOOP = "out, state = npu_rnn.npu_dynamic_rnn(cell, inputs=x)\n"


def assert_rewrites(before, after, imports=TF):
    migration = migrate(imports + dedent(before))
    assert migration.remaining == []
    assert migration.text == imports + OURS + dedent(after)


def assert_declines(code, reason, imports=TF):
    text = imports + dedent(code)
    migration = migrate(text)
    assert migration.text == text
    [finding] = migration.findings
    assert reason in finding.message
