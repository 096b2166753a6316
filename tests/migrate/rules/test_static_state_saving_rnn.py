import pytest

from tfnpu_migrate.base import known_names
from tfnpu_migrate.base.options import Options
from tfnpu_migrate.pipeline.core import migrate


@pytest.mark.parametrize(
    "code",
    [
        "import tensorflow as tf\ntf.nn.static_state_saving_rnn(a, b)\n",
        "from tensorflow.nn import static_state_saving_rnn as other\nother(a, b)\n",
        "from tensorflow.nn import *\nbuild(static_state_saving_rnn)\n",
    ],
)
def test_reported_with_the_way_forward(code):
    assert known_names.is_mentioned_in(code.encode(), Options())
    [finding] = migrate(code).remaining
    assert (finding.code, finding.line, finding.fix) == ("NPU006", 2, ())
    assert "save_state" in finding.message


def test_namesake_is_no_finding():
    assert (
        migrate("def static_state_saving_rnn(): pass\nstatic_state_saving_rnn()\n").findings == []
    )
