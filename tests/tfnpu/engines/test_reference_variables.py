"""TensorFlow 1's reference variables change in place, perhaps while a backward pass is running."""

import numpy as np
import pytest
import tensorflow as tf

from tfnpu import npu_dynamic_rnn

from .. import harness

v1 = harness.v1
STEPS, BATCH, DEPTH, UNITS, RATE = 17, 6, 16, 32, 0.1
pytestmark = harness.needs_tf1_cells


def cell_of(step):
    class Cell(v1.nn.rnn_cell.RNNCell):
        state_size = output_size = UNITS

        def call(self, x, h):
            return (step(x, h),) * 2

    return Cell()


def low_rank_step(x, h):
    """Its matrices reach the products as they are stored, with no split or concat to copy them."""
    shapes = {"a": (DEPTH, 4), "b": (4, UNITS), "u": (UNITS, UNITS)}
    a, b, u = (tf.cast(v1.get_variable(name, shape), x.dtype) for name, shape in shapes.items())
    return tf.tanh(x @ a @ b + h @ u)


def assert_one_step_is_static_rnns(engine, make_cell, make_step, control_flow_v2=False):
    """`make_step` takes the loss, the first state and the last, and may overwrite the first."""
    with harness.session_graph(control_flow_v2), v1.Session() as session:
        with v1.variable_scope("model", use_resource=False):
            table = v1.get_variable("table", [9, DEPTH])
            first = v1.get_variable("first", [BATCH, UNITS], trainable=False)
            x = tf.gather(table, np.random.RandomState(0).randint(9, size=(STEPS, BATCH)))
            cell, state = make_cell(), tf.convert_to_tensor(first)
            _, unrolled = v1.nn.static_rnn(cell, tf.unstack(x), state)
            _, last = npu_dynamic_rnn(cell, x, state, engine=engine)
        variables = v1.trainable_variables()
        gradients = tf.gradients(tf.reduce_sum(tf.sin(unrolled)), variables)
        expected = [v - RATE * tf.convert_to_tensor(g) for v, g in zip(variables, gradients)]
        step = make_step(tf.reduce_sum(tf.sin(last)), first, last)
        everything = [*variables, first]
        values = harness.random_arrays(*(each.shape.as_list() for each in everything))
        reset = [each.assign(0.25 * value).op for each, value in zip(everything, values)]
        for _ in range(10):  # A race may go either way.
            session.run(reset)
            right = session.run(expected)
            session.run(step)
            harness.assert_close(session.run(variables), right, 1e-4)


@pytest.mark.parametrize("engine", harness.COMPILING_ENGINES)
@pytest.mark.parametrize("control_flow_v2", [False, True])
@pytest.mark.parametrize("gate", ["GATE_OP", "GATE_NONE"])
def test_no_gradient_sees_a_weight_that_is_already_updated(engine, control_flow_v2, gate):
    def make_step(loss, *_):
        optimizer = v1.train.GradientDescentOptimizer(RATE)
        return optimizer.minimize(loss, gate_gradients=getattr(optimizer, gate))

    assert_one_step_is_static_rnns(
        engine, lambda: cell_of(low_rank_step), make_step, control_flow_v2
    )


@pytest.mark.parametrize("engine", harness.COMPILING_ENGINES)
def test_no_gradient_sees_a_first_state_that_is_already_replaced(engine):
    def make_step(loss, first, last):
        with tf.control_dependencies([first.assign(last)]):
            return v1.train.GradientDescentOptimizer(RATE).minimize(loss)

    assert_one_step_is_static_rnns(engine, lambda: v1.nn.rnn_cell.BasicRNNCell(UNITS), make_step)


def test_no_cast_for_the_backward_pass_reads_a_variable_itself():
    # Too narrow a race to lose reliably, so this looks at the graph that Grappler leaves.
    with harness.session_graph(control_flow_v2=False), v1.Session() as session:
        with v1.variable_scope("model", use_resource=False):
            x = tf.cast(harness.random_arrays((STEPS, BATCH, DEPTH))[0], tf.float16)
            _, last = npu_dynamic_rnn(cell_of(low_rank_step), x, dtype=x.dtype, engine="fused")
        step = v1.train.GradientDescentOptimizer(RATE).minimize(tf.reduce_sum(last))
        session.run(v1.global_variables_initializer())
        metadata, options = v1.RunMetadata(), v1.RunOptions(output_partition_graphs=True)
        session.run(step, options=options, run_metadata=metadata)
    nodes = {node.name: node for node in metadata.partition_graphs[0].node}
    sources = {nodes[n.input[0].split(":")[0]].op for n in nodes.values() if n.op == "Cast"}
    assert "Maximum" in sources
    assert not sources & {"VariableV2", "Identity"}


def test_a_lookup_in_the_cell_keeps_its_sparse_gradient():
    # Momentum moves every row for a dense one.
    with harness.session_graph(control_flow_v2=False), v1.Session():
        table = v1.get_variable("table", [9, UNITS], use_resource=False)
        cell = cell_of(lambda x, h: low_rank_step(x, h + tf.gather(table, 2)))
        x = tf.ones([STEPS, BATCH, DEPTH])
        _, last = npu_dynamic_rnn(cell, x, dtype=tf.float32, engine="fused")
        assert isinstance(tf.gradients(last, table)[0], tf.IndexedSlices)
