"""The plain decoders and the losses of `tf.contrib.legacy_seq2seq`, over lists of steps."""

from .._src.successors.decoders import basic_rnn_seq2seq, rnn_decoder, tied_rnn_seq2seq
from .._src.successors.step_losses import sequence_loss, sequence_loss_by_example

__all__ = [
    "basic_rnn_seq2seq",
    "rnn_decoder",
    "sequence_loss",
    "sequence_loss_by_example",
    "tied_rnn_seq2seq",
]
