"""The errors for bad arguments, and for programs that the stand-ins cannot serve."""

import pytest
import tensorflow as tf

from tfnpu import contrib
from tfnpu._src import compat

from .. import harness
from . import cases


@pytest.mark.skipif(not compat.KERAS_3, reason="needs Keras 3")
@pytest.mark.parametrize(
    ("make", "arguments"),
    [
        (contrib.rnn.LSTMBlockCell, [4]),
        (contrib.rnn.LayerNormBasicLSTMCell, [4]),
        (contrib.rnn.OutputProjectionWrapper, [None, 4]),
        (contrib.rnn.stack_bidirectional_dynamic_rnn, [[], [], None]),
        (contrib.cudnn_rnn.CudnnGRU, [1, 4]),
        (contrib.legacy_seq2seq.basic_rnn_seq2seq, [[], [], None]),
    ],
)
def test_keras_3_is_told_what_to_install_and_set(make, arguments):
    advice = f"{make.__name__} needs Keras 2.*pip install .tf_keras==2.*TF_USE_LEGACY_KERAS=1"
    with pytest.raises(ImportError, match=advice):
        make(*arguments)


@harness.needs_tf1_cells
@harness.needs_tf2
def test_eager_code_is_refused_where_it_would_get_new_weights_at_each_step():
    x = tf.ones([2, 3])
    with pytest.raises(RuntimeError, match="disable_v2_behavior"):
        contrib.rnn.LayerNormBasicLSTMCell(3)(x, (x, x))
    with pytest.raises(RuntimeError, match="disable_v2_behavior"):
        cases.embedding(contrib)(tf.constant([0, 1]), (x, x))
    with pytest.raises(RuntimeError, match="disable_v2_behavior"):
        contrib.cudnn_rnn.CudnnGRU(1, 3)(x[None])


@harness.needs_tf1_cells
def test_bad_cells_and_stacks():
    cell = contrib.rnn.GRUBlockCell(3)
    with pytest.raises(ValueError, match="cell_size"):
        contrib.rnn.GRUBlockCell(3, 3)
    with pytest.raises(TypeError, match="RNN cell"):
        contrib.rnn.InputProjectionWrapper(contrib.rnn.GRUBlockCell, 3)
    with pytest.raises(ValueError, match="embedding_size"):
        contrib.rnn.EmbeddingWrapper(cell, 3, 0)
    with pytest.raises(ValueError, match="`cells_fw` must be a list"):
        contrib.rnn.stack_bidirectional_rnn(cell, cell, [])
    with pytest.raises(ValueError, match="`initial_states_bw` must be a list"):
        contrib.rnn.stack_bidirectional_dynamic_rnn([cell], [cell], None, None, [])


def test_bad_losses():
    logits, weights = tf.ones([2, 3, 4]), tf.ones([2, 3])
    with pytest.raises(ValueError, match="average_across_batch=False"):
        contrib.seq2seq.sequence_loss(logits, weights, weights, sum_over_batch=True)
    with pytest.raises(ValueError, match=r"`targets` must have the shape \[batch, steps\]"):
        contrib.seq2seq.sequence_loss(logits, logits, weights)
    with pytest.raises(ValueError, match="have 2, 1 and 1"):
        contrib.legacy_seq2seq.sequence_loss([weights] * 2, [weights], [weights])
