"""A call under `gradient_override_map` is left alone: its loop would get other gradients."""

import pytest

from tests.migrate.checks import TF
from tfnpu_migrate.base.options import Options
from tfnpu_migrate.pipeline.core import migrate

OVERRIDE = "tf.get_default_graph().gradient_override_map({'Identity': 'Clip'})"
CALL = "tf.nn.static_rnn(tf.nn.rnn_cell.GRUCell(4), tf.unstack(x), dtype=tf.float32)"
HELPERS = f"""\
def encode(x):
    return {CALL}
class Model:
    def __init__(self, x):
        self.outputs, _ = encode(x)
@contextlib.contextmanager
def clipping():
    with {OVERRIDE}:
        yield
def clip(x):
    with {OVERRIDE}:
        return tf.identity(x)
"""


@pytest.mark.parametrize(
    "code",
    [
        f"with {OVERRIDE}:\n    outputs, _ = {CALL}\n",
        f"override = {OVERRIDE}\nwith tf.name_scope('s'), override:\n    outputs, _ = {CALL}\n",
        f"{HELPERS}with {OVERRIDE}:\n    encode(x)\n",
        f"{HELPERS}with clipping():\n    Model(x)\n",
    ],
)
def test_a_call_under_an_override_is_left_alone(code):
    migration = migrate(TF + code, Options())
    assert migration.text == TF + code
    (finding,) = migration.remaining
    assert "overrides gradients by op type" in finding.message


def test_an_override_of_other_code_does_not_count():
    migration = migrate(f"{TF}{HELPERS}Model(clip(x))\n", Options())
    assert migration.remaining == []
    assert "npu_dynamic_rnn" in migration.text
