import functools

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.ops.rnn import bidirectional_dynamic_rnn as bi_rnn


def build():
    words = np.random.RandomState(1).randn(3, 5, 4).astype(np.float32)
    words = tf.placeholder_with_default(words, [None, None, 4])
    options = {"sequence_length": tf.placeholder_with_default([5, 0, 2], [None]), "swap_memory": True}
    encode = functools.partial(bi_rnn, dtype=tf.float32, scope="tagger")
    cells = tf.nn.rnn_cell.BasicRNNCell(2), tf.nn.rnn_cell.BasicRNNCell(6)
    pair, (end_fw, end_bw) = encode(*cells, words, **options)
    return [tf.concat(pair, 2), end_fw, end_bw]
