"""Short forms for tests of the two rewrites, whose snippets run as the body of a function."""

from textwrap import dedent, indent

from tests.migrate.checks import OURS, TF
from tfnpu_migrate.base.options import Options
from tfnpu_migrate.pipeline.core import migrate

_HEADER = "def build(x, y):\n    cell = tf.nn.rnn_cell.GRUCell(4)\n"


def block(header, *lines):
    return f"{header}:\n" + indent("".join(lines), "    ")


def function(body):
    """`RNN(` and `LOOP(` stand for the calls up to their inputs; `IN` and `OUT` for the helpers."""
    for short, full in {
        "RNN(": "tf.nn.static_rnn(cell, ",
        "LOOP(": "npu_rnn.npu_dynamic_rnn(cell, ",
        "IN(": "npu_rnn.stack_steps(",
        "OUT(": "npu_rnn.unstack_steps(",
    }.items():
        body = body.replace(short, full)
    return _HEADER + indent(dedent(body).rstrip("\n") + "\n", "    ")


def assert_becomes(before, after, target="tfnpu", added=OURS):
    migration = migrate(TF + function(before), Options(target=target))
    assert migration.remaining == []
    assert migration.text == TF + added + function(after)


def rewritten(text, **options):
    migration = migrate(text, Options(**options))
    assert migration.remaining == []
    return migration.text
