"""TensorFlow RNNs for Ascend NPUs, GPUs and CPUs, with the numbers of `static_rnn` and cuDNN."""

from . import npu_rnn, weights
from ._src.cell import CudnnCompatibleGRUCell
from ._src.devices import place_sessions, select_device, session_config
from ._src.layer import GRU
from ._src.ngraph import gru_cell
from .npu_rnn import npu_bidirectional_dynamic_rnn, npu_dynamic_rnn

__version__ = "0.1.0"

__all__ = [
    "GRU",
    "CudnnCompatibleGRUCell",
    "gru_cell",
    "npu_bidirectional_dynamic_rnn",
    "npu_dynamic_rnn",
    "npu_rnn",
    "place_sessions",
    "select_device",
    "session_config",
    "weights",
]
