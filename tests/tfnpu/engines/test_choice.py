import logging

import pytest
import tensorflow as tf

from tfnpu import CudnnCompatibleGRUCell, npu_dynamic_rnn
from tfnpu._src import compat, devices

from .. import harness


@pytest.fixture
def choice(caplog):
    """Builds a call in a new graph and returns the engine and reason that were logged."""

    def build(make_cell=CudnnCompatibleGRUCell, shape=(200, 4, 3), units=5, v2=True, **options):
        with caplog.at_level(logging.INFO, "tfnpu"), harness.session_graph(v2) as graph:
            x = harness.v1.placeholder(tf.float32, shape)
            npu_dynamic_rnn(make_cell(units), x, dtype=tf.float32, **options)
        build.graph = graph.as_graph_def()
        return [record.args for record in caplog.records if record.name == "tfnpu"][-1]

    return build


@pytest.fixture
def on_npu(monkeypatch):
    monkeypatch.setattr(devices, "npu_expected", lambda: True)


class Doubling(CudnnCompatibleGRUCell):
    def call(self, inputs, state):
        return super().call(2 * inputs, state)


class Accumulating(CudnnCompatibleGRUCell):
    def call(self, inputs, state):
        return super().call(tf.cumsum(inputs, 1), state)


class Intercepting(CudnnCompatibleGRUCell):
    def __call__(self, inputs, state):
        return super().__call__(tf.cumsum(inputs, 1), state)


def patched(units):
    cell = CudnnCompatibleGRUCell(units)
    cell.call = lambda inputs, state: CudnnCompatibleGRUCell.call(cell, tf.cumsum(inputs, 1), state)
    return cell


@pytest.mark.parametrize(
    "make_cell", [CudnnCompatibleGRUCell, Doubling, compat.keras.layers.LSTMCell]
)
def test_a_cell_that_compiles_takes_a_fast_engine(choice, make_cell):
    assert choice(make_cell)[0] == ("xla" if compat.HAS_XLA else "fused")
    assert choice(make_cell, shape=(50, 128, 3), units=512)[0] == "fused"


def stacks():
    yield compat.keras.layers.StackedRNNCells
    if not compat.KERAS_3:
        yield harness.v1.nn.rnn_cell.MultiRNNCell


@pytest.mark.parametrize("stack", list(stacks()))
def test_a_stack_is_fast_only_if_all_its_cells_compile(choice, stack):
    assert choice(lambda n: stack([Doubling(n), CudnnCompatibleGRUCell(n)]))[0] != "loop"
    assert choice(lambda n: stack([CudnnCompatibleGRUCell(n), Accumulating(n)]))[0] == "loop"


def test_a_few_steps_take_the_loop(choice):
    engine, reason = choice(shape=(3, 4, 3))
    assert engine == "loop"
    assert "fewer than 4 steps" in reason
    assert choice(shape=(4, 4, 3))[0] == "fused"


@harness.needs_tf2
def test_xla_is_chosen_by_cost(choice):
    assert choice(shape=(50, 32, 3), units=128)[0] == "xla"
    assert choice(shape=(50, 32, 3), units=128, sequence_length=[9] * 32)[0] == "fused"
    assert choice(shape=(None, 32, 3), units=128)[0] == "fused"
    assert choice(shape=(None, 4, 3))[0] == "xla"
    assert "few steps" in choice(shape=(5, 4, 3))[1]
    assert "each batch size" in choice(shape=(50, None, 3))[1]


@harness.needs_tf2
def test_auto_trains_inside_a_v1_loop_on_a_shape_that_suits_xla():
    with harness.session_graph(control_flow_v2=False), harness.v1.Session() as session:
        x, cell = tf.constant(*harness.random_arrays((16, 4, 3))), harness.built_cell(3, 5)

        def gradient(engine):
            def body(n, total):
                outputs, _ = npu_dynamic_rnn(cell, x * (n + 1), dtype=tf.float32, engine=engine)
                return n + 1, total + tf.reduce_sum(outputs)

            return tf.gradients(tf.while_loop(lambda n, _: n < 2, body, [0.0, 0.0])[1], x)

        both = [gradient("auto"), gradient("unroll")]
        session.run(harness.v1.global_variables_initializer())
        harness.assert_close(*session.run(both))


@harness.needs_tf2
def test_a_gpu_takes_xla_for_static_shapes(choice, monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["a GPU"])
    assert choice(shape=(50, 128, 3), units=512)[0] == "xla"
    assert choice(shape=(50, None, 3), units=512)[0] == "fused"


@harness.needs_tf2
def test_changing_lengths_share_one_compiled_chunk(choice):
    def is_chunked(steps):
        assert choice(shape=(steps, 3, 2), units=11)[0] == "xla"
        bodies = [function.node_def for function in choice.graph.library.function]
        return any(node.op == "FloorDiv" for body in bodies for node in body)

    assert [is_chunked(steps) for steps in (20, 30, 40, 50, 20)] == [
        False,
        False,
        True,
        True,
        False,
    ]


@harness.needs_tf2
def test_eager_calls_of_changing_sizes_trace_once(monkeypatch):
    v1 = tf.compat.v1  # Looked up now, because `import tensorflow.compat.v1` replaces that module.
    traced, while_loop = [], v1.while_loop
    monkeypatch.setattr(v1, "while_loop", lambda *a, **k: traced.append(1) or while_loop(*a, **k))
    cell = CudnnCompatibleGRUCell(13)
    cell._activation = lambda v: tf.tanh(tf.tanh(v))  # Traces are shared, so no other test has it.
    counts = []
    for steps, batch in [(3, 2), (4, 5), (7, 1)]:
        inputs = tf.ones([steps, batch, 2])
        npu_dynamic_rnn(cell, inputs, None, tf.float32, [steps] * batch, engine="fused")
        counts.append(len(traced))
    assert 0 < counts[0] == counts[-1]


@pytest.mark.parametrize("make_cell", [Accumulating, Intercepting, patched])
def test_an_unknown_op_takes_the_loop_and_is_named(choice, make_cell):
    engine, reason = choice(make_cell, shape=(20, 4, 3))
    assert engine == "loop"
    assert "Cumsum" in reason
    with pytest.raises(ValueError, match=r'engine="fused" cannot run this call.*Cumsum'):
        choice(make_cell, engine="fused")


@pytest.mark.skipif(not compat.TENSORFLOW_1, reason="later versions keep a custom gradient there")
@pytest.mark.parametrize("around", ["branch", "loop"])
def test_a_call_inside_v2_control_flow_has_a_gradient(around):
    with harness.session_graph(control_flow_v2=True):
        x, cell = tf.ones([4, 2, 3]), harness.random_cell(3, 3)
        cell(x[0], x[0])

        def rnn(inputs):
            return npu_dynamic_rnn(cell, inputs, dtype=tf.float32)[0]

        if around == "branch":
            outputs = tf.cond(x[0, 0, 0] > 0, lambda: rnn(x), lambda: x)
        else:
            _, outputs = tf.while_loop(lambda n, _: n < 2, lambda n, y: (n + 1, rnn(y)), (0, x))
        assert tf.gradients(outputs, x)[0] is not None


def test_unroll_needs_a_static_number_of_steps(choice):
    with pytest.raises(ValueError, match="number of steps"):
        choice(shape=(None, 4, 3), engine="unroll")


def test_the_environment_overrides_auto_where_it_can(choice, monkeypatch):
    monkeypatch.setenv("TFNPU_ENGINE", " Unroll ")
    assert choice(shape=(2, 4, 3))[0] == "unroll"
    assert choice(shape=(None, 4, 3))[0] in harness.COMPILING_ENGINES
    assert choice(engine="loop")[0] == "loop"
    monkeypatch.setenv("TFNPU_ENGINE", "quick")
    with pytest.raises(ValueError, match="TFNPU_ENGINE is 'quick'"):
        choice()


def test_an_npu_gets_a_compiled_loop_or_unrolls_or_warns(choice, on_npu):
    assert choice()[0] == "fused"
    assert choice(shape=(3, 4, 3))[0] == "unroll"
    engine, reason = choice(Accumulating, shape=(5, 4, 3))
    assert engine == "unroll"
    assert "Cumsum" in reason
    with pytest.warns(RuntimeWarning, match="TensorList.*Cumsum.*static number of steps"):
        assert choice(Accumulating, shape=(None, 4, 3))[0] == "loop"


def test_the_loop_has_a_fixed_count_on_an_npu(choice, on_npu):
    choice(sequence_length=[1, 2, 3, 4], engine="loop")
    assert "Max" not in {node.op for node in choice.graph.node}


def test_an_npu_under_v1_control_flow_unrolls_or_warns(choice, on_npu):
    assert choice(shape=(3, 4, 3), v2=False, sequence_length=[1, 2, 3, 0])[0] == "unroll"
    assert not {"Switch", "Enter", "While"} & {node.op for node in choice.graph.node}
    with pytest.warns(RuntimeWarning, match="enable_control_flow_v2.*enable_resource_variables"):
        assert choice(shape=(None, 4, 3), v2=False)[0] == "loop"
