"""The loss of `tf.contrib.seq2seq`."""

from .._src.successors.sequence_loss import sequence_loss

__all__ = ["sequence_loss"]
