"""Scripts for TensorFlow 1 import a saved graph and add new gradients to it, as in fine-tuning."""

import pytest
import tensorflow as tf

from tfnpu import npu_dynamic_rnn

from .. import harness

v1 = harness.v1


def gradients(session, x, outputs, inputs):
    loss = tf.reduce_sum(tf.sin(outputs))
    return session.run(tf.gradients(loss, [x, *v1.trainable_variables()]), {x: inputs})


@harness.needs_tf1_cells
@pytest.mark.parametrize("lengths", [None, [2, 6, 0, 3]])
def test_an_imported_fused_graph_has_the_same_gradients(lengths, tmp_path):
    (inputs,), prefix = harness.random_arrays((6, 4, 3)), str(tmp_path / "model")
    with harness.session_graph(control_flow_v2=False) as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [6, None, 3])
        cells = v1.nn.rnn_cell
        cell = cells.MultiRNNCell([cells.BasicLSTMCell(7), cells.GRUCell(5)])
        outputs, _ = npu_dynamic_rnn(cell, x, None, tf.float32, lengths, engine="fused")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, prefix)
        expected = gradients(session, x, outputs, inputs)
        # Our backward pass reads its records by index, where TensorFlow's would use stacks.
        assert "StackPushV2" not in {op.type for op in graph.get_operations()}
    assert b"CustomGradient" not in (tmp_path / "model.meta").read_bytes()
    with harness.session_graph(control_flow_v2=False) as graph, v1.Session() as session:
        v1.train.import_meta_graph(f"{prefix}.meta").restore(session, prefix)
        x, outputs = (graph.get_tensor_by_name(tensor.name) for tensor in (x, outputs))
        harness.assert_close(gradients(session, x, outputs, inputs), expected)
