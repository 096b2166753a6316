import pytest

from tfnpu_migrate.base import known_names
from tfnpu_migrate.base.options import Options
from tfnpu_migrate.pipeline.core import migrate


@pytest.mark.parametrize(
    "code",
    [
        "import tensorflow as tf\ntf.contrib.cudnn_rnn.CudnnGRU(a, b)\n",
        "from tensorflow.contrib.cudnn_rnn import CudnnGRU as other\nother(a, b)\n",
        "from tensorflow.contrib.cudnn_rnn import *\nbuild(CudnnGRU)\n",
    ],
)
def test_reported_with_the_way_forward(code):
    assert known_names.is_mentioned_in(code.encode(), Options())
    [finding] = migrate(code).remaining
    assert (finding.code, finding.line, finding.fix) == ("NPU004", 2, ())
    assert "--tf2 moves it to tfnpu.contrib.cudnn_rnn.CudnnGRU" in finding.message


def test_namesake_is_no_finding():
    assert migrate("def CudnnGRU(): pass\nCudnnGRU()\n").findings == []
