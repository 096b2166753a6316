import pytest

from tfnpu_migrate.base import known_names
from tfnpu_migrate.base.options import Options
from tfnpu_migrate.pipeline.core import migrate


@pytest.mark.parametrize(
    "code",
    [
        "import tensorflow as tf\ntf.contrib.rnn.stack_bidirectional_rnn(a, b)\n",
        "from tensorflow.contrib.rnn import stack_bidirectional_rnn as other\nother(a, b)\n",
        "from tensorflow.contrib.rnn import *\nbuild(stack_bidirectional_rnn)\n",
    ],
)
def test_reported_with_the_way_forward(code):
    assert known_names.is_mentioned_in(code.encode(), Options())
    [finding] = migrate(code).remaining
    assert (finding.code, finding.line, finding.fix) == ("NPU007", 2, ())
    assert "--tf2 moves it to tfnpu.contrib.rnn" in finding.message


def test_namesake_is_no_finding():
    assert (
        migrate("def stack_bidirectional_rnn(): pass\nstack_bidirectional_rnn()\n").findings == []
    )
