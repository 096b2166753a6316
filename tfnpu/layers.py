"""`keras.layers`, with its four recurrent layers on tfnpu's engines. Other names are Keras's."""

from ._src.layers.drop_in import GRU, LSTM, RNN, SimpleRNN
from ._src.layers.drop_in import other_keras_name as __getattr__  # noqa: F401
from ._src.layers.from_weights import from_weights

__all__ = ["GRU", "LSTM", "RNN", "SimpleRNN", "from_weights"]
