import pytest

from tests.migrate.checks import TF
from tfnpu_migrate.pipeline.core import migrate


@pytest.mark.parametrize(
    "code",
    [
        "encode = partial(tf.nn.static_rnn, dtype=tf.float32)\n",
        "self.rnn = tf.nn.static_bidirectional_rnn\n",
        "rnn = tf.nn.static_rnn if unroll else tf.nn.dynamic_rnn\n",
        "def run(rnn=tf.nn.static_rnn): pass\n",
        "rnn = tf.nn.static_rnn\nbuild(rnn)\n",
        "for_other_files = tf.nn.static_rnn\n",
        "class Model:\n    rnn = tf.nn.static_rnn\n",
    ],
)
def test_reported(code):
    [finding] = migrate(TF + code).remaining
    assert finding.code == "NPU008"


@pytest.mark.parametrize(
    "code",
    [
        "rnn = tf.nn.static_rnn\nout, _ = rnn(cell, steps)\n",
        "from tensorflow.contrib.rnn import static_rnn\nbuild(static_rnn=True)\n",
        "build(flags.static_rnn)\n",
    ],
)
def test_not_reported(code):
    assert "NPU008" not in [finding.code for finding in migrate(TF + code).findings]
