"""The RNN parts of `tf.contrib` that TensorFlow 2 lost, under their old names."""

from . import cudnn_rnn, legacy_seq2seq, rnn, seq2seq

__all__ = ["cudnn_rnn", "legacy_seq2seq", "rnn", "seq2seq"]
