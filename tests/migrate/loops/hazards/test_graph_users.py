"""Code that needs the unrolled graph itself: its feeds, its names, and tools that read it."""

import pytest

from tests.migrate.loops.hazards.verdicts import assert_stays, assumptions

CALL = """\
steps = [tf.placeholder(tf.float32) for _ in range(3)]
start = tf.zeros([2, 4])
out, state = static_rnn(GRUCell(4), steps, start)
"""


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("session.run(y, {state: value})", "may feed an output"),
        ("y.eval({out[1].name: value})", "may feed an output"),
        ("y.eval(feed_dict=dict(zip(out, values)))", "may feed an output"),
        ("feed = {}\nsession.run(y, feed)\nfeed[state] = value", "may feed an output"),
        ("session.run(out[0], {steps[0]: value})", "only some of the steps"),
        ("session.run(out[1], dict(zip(steps[:2], values)))", "only some of the steps"),
        ("session.run('model/transpose_1:0')", "may name an op"),
        ("session.run(f'rnn/gru_cell/add_{t}:0')", "may name an op"),
        ("graph.get_operation_by_name('unstack')", "may name an op"),
        ("tf.tanh(x, name='gate')\nsession.run('rnn/mine/gate_2:0')", "may name an op"),
        ("gate = out[-1].op.inputs[0]", "ops behind"),
        ("tf.lite.TFLiteConverter.from_session(session, steps, out)", "TFLiteConverter"),
        ("tf.graph_util.remove_training_nodes(graph)", "remove_training_nodes"),
        ("from tensorflow.contrib.graph_editor import copy as c\nc(out)", "graph_editor"),
    ],
)
def test_stays(code, reason):
    assert_stays(f"{CALL}{code}  # here\n", reason)


@pytest.mark.parametrize(
    "code",
    [
        "value = session.run(state, {start: value})",
        "session.run(out, dict(zip(steps, values)))",
        "session.run(out, {steps[t]: values[t] for t in range(3)})",
        "results = {state: 'last'}",
        "session.run(['logits:0', 'rnn/gru_cell/gates/kernel:0'])",
        "tf.get_variable(name='w')\nsession.run('rnn/mine/w:0')",
        "mode = 'concat'",
        "first = start.op.inputs[0]",
        "jacobian = 3  # Not for TFLiteConverter.",
    ],
)
def test_moves(code):
    assert assumptions(f"{CALL}{code}\n") == []
