"""Keras's recurrent layers, with their arguments and weights, on tfnpu's engines."""

from ._src.layers.drop_in import GRU, LSTM, RNN, SimpleRNN

__all__ = ["GRU", "LSTM", "RNN", "SimpleRNN"]
