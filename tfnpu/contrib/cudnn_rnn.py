"""The layers and cells of `tf.contrib.cudnn_rnn`, on any device."""

from .._src.cells.gru_cell import CudnnCompatibleGRUCell
from .._src.successors.block_cells import CudnnCompatibleLSTMCell
from .._src.successors.cudnn_layers import CudnnGRU, CudnnLSTM

__all__ = ["CudnnCompatibleGRUCell", "CudnnCompatibleLSTMCell", "CudnnGRU", "CudnnLSTM"]
