"""What `tf.contrib.rnn` had beyond `tf.compat.v1.nn.rnn_cell`."""

from .._src.successors.bidirectional import stack_bidirectional_dynamic_rnn, stack_bidirectional_rnn
from .._src.successors.block_cells import GRUBlockCell, GRUBlockCellV2, LSTMBlockCell
from .._src.successors.layer_norm_cell import LayerNormBasicLSTMCell
from .._src.successors.wrappers import (
    EmbeddingWrapper,
    InputProjectionWrapper,
    OutputProjectionWrapper,
)

__all__ = [
    "EmbeddingWrapper",
    "GRUBlockCell",
    "GRUBlockCellV2",
    "InputProjectionWrapper",
    "LSTMBlockCell",
    "LayerNormBasicLSTMCell",
    "OutputProjectionWrapper",
    "stack_bidirectional_dynamic_rnn",
    "stack_bidirectional_rnn",
]
