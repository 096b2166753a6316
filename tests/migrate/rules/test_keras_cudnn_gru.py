import pytest

from tfnpu_migrate.base import known_names
from tfnpu_migrate.base.options import Options
from tfnpu_migrate.pipeline.core import migrate


@pytest.mark.parametrize(
    "code",
    [
        "import tensorflow as tf\ntf.keras.layers.CuDNNGRU(a, b)\n",
        "from tensorflow.keras.layers import CuDNNGRU as other\nother(a, b)\n",
        "from tensorflow.keras.layers import *\nbuild(CuDNNGRU)\n",
    ],
)
def test_reported_with_the_way_forward(code):
    assert known_names.is_mentioned_in(code.encode(), Options())
    [finding] = migrate(code).remaining
    assert (finding.code, finding.line, finding.fix) == ("NPU005", 2, ())
    assert "reset_after=True" in finding.message


def test_namesake_is_no_finding():
    assert migrate("def CuDNNGRU(): pass\nCuDNNGRU()\n").findings == []
