import logging

import pytest
import tensorflow as tf

from tfnpu import CudnnCompatibleGRUCell, compat, devices, npu_dynamic_rnn

from . import harness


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


class Renamed(CudnnCompatibleGRUCell):
    pass


class Doubling(CudnnCompatibleGRUCell):
    def call(self, inputs, state):
        return super().call(2 * inputs, state)


class Intercepting(CudnnCompatibleGRUCell):
    def __call__(self, inputs, state):
        return super().__call__(2 * inputs, state)


def patched(units):
    cell = CudnnCompatibleGRUCell(units)
    cell.call = lambda inputs, state: CudnnCompatibleGRUCell.call(cell, 2 * inputs, state)
    return cell


@pytest.mark.parametrize("make_cell", [CudnnCompatibleGRUCell, Renamed])
def test_our_cell_takes_a_fast_engine(choice, make_cell):
    assert choice(make_cell)[0] == ("xla" if compat.HAS_XLA else "fused")
    assert choice(make_cell, shape=(50, 128, 3), units=512)[0] == "fused"


@pytest.mark.parametrize("make_cell", [Doubling, Intercepting, patched])
def test_a_changed_step_takes_the_loop(choice, make_cell):
    engine, reason = choice(make_cell, shape=(20, 4, 3))
    assert engine == "loop"
    assert "of its own" in reason
    with pytest.raises(ValueError, match=r'engine="fused" cannot run this call.*of its own'):
        choice(make_cell, engine="fused")


def test_unroll_needs_a_static_number_of_steps(choice):
    with pytest.raises(ValueError, match="number of steps"):
        choice(shape=(None, 4, 3), engine="unroll")


def test_the_environment_overrides_auto_where_it_can(choice, monkeypatch):
    monkeypatch.setenv("TFNPU_ENGINE", " Unroll ")
    assert choice(shape=(2, 4, 3))[0] == "unroll"
    assert choice(shape=(None, 4, 3))[0] in harness.GRU_ENGINES
    assert choice(engine="loop")[0] == "loop"
    monkeypatch.setenv("TFNPU_ENGINE", "quick")
    with pytest.raises(ValueError, match="TFNPU_ENGINE is 'quick'"):
        choice()


def test_an_npu_gets_one_plain_while_with_a_fixed_count(choice, on_npu):
    assert choice(sequence_length=[1, 2, 3, 4])[0] == "loop"
    bodies = [node for function in choice.graph.library.function for node in function.node_def]
    ops = [node.op for node in [*choice.graph.node, *bodies]]
    assert sum(op in ("While", "StatelessWhile") for op in ops) == 1
    assert not {"Switch", "If", "StatelessIf", "Max"} & set(ops)
    assert not {"VarHandleOp", "VariableV2"} & {node.op for node in bodies}
    assert "Xla" not in str(choice.graph)


def test_an_npu_under_v1_control_flow_unrolls_or_warns(choice, on_npu):
    assert choice(shape=(3, 4, 3), v2=False, sequence_length=[1, 2, 3, 0])[0] == "unroll"
    assert not {"Switch", "Enter", "While"} & {node.op for node in choice.graph.node}
    with pytest.warns(RuntimeWarning, match="enable_control_flow_v2.*enable_resource_variables"):
        assert choice(shape=(None, 4, 3), v2=False)[0] == "loop"
