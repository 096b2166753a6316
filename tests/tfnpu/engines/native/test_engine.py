"""When "native" runs and what it leaves behind. The conformance suite checks its numbers."""

import logging
import os
import shutil
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import independent_of_keras
from tfnpu import GRU, CudnnCompatibleGRUCell, npu_dynamic_rnn, session_config
from tfnpu._src import devices
from tfnpu._src.commands.cli import main
from tfnpu._src.devices import threads
from tfnpu._src.engines.native import library

from ... import harness

SHAPE = (12, 4, 3)  # With fewer steps, "auto" takes the loop in an eager call.


def call(engine="auto", dtype=tf.float32):
    cell = CudnnCompatibleGRUCell(5, dtype=dtype.name)
    with harness.v1.variable_scope(None, "call"):
        return npu_dynamic_rnn(cell, tf.ones(SHAPE, dtype), dtype=dtype, engine=engine)[0]


@pytest.fixture
def chosen(caplog):
    caplog.set_level(logging.INFO, "tfnpu")
    return lambda: [r.args[0] for r in caplog.records if r.msg.startswith("engine ")][-1]


@pytest.fixture
def not_built(monkeypatch, tmp_path):
    monkeypatch.setattr(library, "_FILE", tmp_path / "libkernel.so")
    monkeypatch.setattr(library, "LOADED", library._load())


@harness.needs_tf2
@independent_of_keras
def test_auto_takes_it_eagerly_and_falls_back_where_it_cannot_run(chosen, monkeypatch):
    call()
    assert chosen() == "native"
    call(dtype=tf.float64)
    assert chosen() == "fused"
    monkeypatch.setattr(tf.config.experimental, "get_visible_devices", lambda kind: ["a GPU"])
    call()
    assert chosen() == "fused"


@pytest.mark.parametrize(("variable", "holds_the_op"), [("", False), ("native", True)])
@independent_of_keras
def test_a_graph_holds_the_op_only_if_asked(monkeypatch, variable, holds_the_op):
    monkeypatch.setenv("TFNPU_ENGINE", variable)
    with harness.session_graph(control_flow_v2=True) as graph:
        call()
    assert (b"Tfnpu" in graph.as_graph_def().SerializeToString()) == holds_the_op


@harness.needs_tf2
def test_a_model_that_ran_eagerly_is_exported_without_the_op(chosen, tmp_path):
    module, x = tf.Module(), tf.ones([4, 12, 3])
    layer = GRU(5)
    layer(x)
    assert chosen() == "native"
    module.kept = [harness.tf_variable(weight) for weight in layer.weights]
    module.run = tf.function(lambda x: layer(x), [tf.TensorSpec(x.shape)])
    tf.saved_model.save(module, str(tmp_path))
    assert b"TfnpuRnn" not in (tmp_path / "saved_model.pb").read_bytes()


@pytest.mark.parametrize("dtype", [tf.float16, tf.float64])
@independent_of_keras
def test_other_dtypes_are_refused(dtype):
    with pytest.raises(ValueError, match=f"float32, not {dtype.name}"):
        call("native", dtype)


@harness.needs_tf2
@independent_of_keras
def test_xla_is_refused():
    with pytest.raises(ValueError, match="XLA cannot compile it"):
        tf.function(lambda: call("native"), jit_compile=True)()


@independent_of_keras
def test_an_npu_is_refused(monkeypatch):
    monkeypatch.setattr(devices, "npu_expected", lambda: True)
    with pytest.raises(ValueError, match="not an Ascend NPU"):
        call("native")


@independent_of_keras
def test_without_the_kernel_only_asking_for_it_fails(not_built, chosen, capsys):
    call()
    assert chosen() == "fused"
    with pytest.raises(ValueError, match=r"was not built.*install gcc or clang"):
        call("native")
    assert main(["devices"]) == 0
    assert "native engine: missing, because its C kernel was not built" in capsys.readouterr().out


@independent_of_keras
def test_a_damaged_kernel_counts_as_missing(monkeypatch, tmp_path):
    (tmp_path / "libkernel.so").write_text("for another machine")
    monkeypatch.setattr(library, "_FILE", tmp_path / "libkernel.so")
    monkeypatch.delattr(sys, "_tfnpu_kernel")
    assert "does not load" in library._load().reason


@independent_of_keras
def test_a_second_copy_of_the_kernel_counts_as_missing(monkeypatch, tmp_path):
    monkeypatch.setattr(library, "_FILE", Path(shutil.copy(library._FILE, tmp_path)))
    assert "another copy of tfnpu" in library._load().reason
    call("native")


@independent_of_keras
def test_the_environment_chooses_the_instruction_set(monkeypatch):
    cell = harness.built_cell(3, 5)

    def make_model():
        return lambda x: npu_dynamic_rnn(cell, x, dtype=tf.float32, engine="native")

    arrays = harness.random_arrays(SHAPE)
    run = harness.prepare(harness.USUAL_MODE, make_model, arrays)
    expected = run(*arrays)
    try:
        monkeypatch.setenv("TFNPU_INSTRUCTION_SET", " Baseline ")
        assert str(library._load()) == "ready, using baseline"
        harness.assert_close(run(*arrays), expected)
        monkeypatch.setenv("TFNPU_INSTRUCTION_SET", "mmx")
        assert "TFNPU_INSTRUCTION_SET is 'mmx', which this CPU lacks" in library._load().reason
    finally:
        monkeypatch.setenv("TFNPU_INSTRUCTION_SET", library.LOADED.instruction_set)
        assert library._load().instruction_set == library.LOADED.instruction_set


def test_a_saved_layer_does_not_ask_for_it():
    assert GRU(5, engine="native").get_config()["engine"] == "auto"


@harness.needs_tf2
@independent_of_keras
def test_the_traced_gradient_of_an_eager_call_does_not_hold_the_op():
    x, upstream = map(tf.constant, harness.random_arrays(SHAPE, (*SHAPE[:2], 5)))
    x = tf.tensor_scatter_nd_update(x, [[2, 0, 0]], [np.nan])  # In the padding.
    cell = harness.built_cell(3, 5)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        outputs, _ = npu_dynamic_rnn(cell, x, None, tf.float32, [2, 6, 0, 3])

    def gradients(upstream):
        return tape.gradient(outputs, [x, *cell.weights], upstream)

    compiled = tf.function(gradients, autograph=False, jit_compile=True)
    harness.assert_close(compiled(upstream), gradients(upstream))


@independent_of_keras
def test_records_are_kept_only_for_a_gradient():
    with harness.session_graph(control_flow_v2=False) as graph:
        outputs = call("native")
        (op,) = [op for op in graph.get_operations() if op.type == "TfnpuRnn"]
        assert op.get_attr("keeps_records") == 0
        tf.gradients(outputs, harness.v1.trainable_variables())
        assert op.get_attr("keeps_records") == 1


@pytest.mark.filterwarnings("error")
@independent_of_keras
def test_a_gradient_that_is_added_after_a_run_is_right():
    def gradient(engine):
        with harness.session_graph(control_flow_v2=False), harness.v1.Session() as session:
            x = tf.constant(harness.random_arrays(SHAPE)[0])
            outputs, _ = npu_dynamic_rnn(
                harness.random_cell(3, 5), x, dtype=tf.float32, engine=engine
            )
            session.run(harness.v1.global_variables_initializer())
            session.run(outputs)
            return session.run(tf.gradients(outputs**2, x))

    harness.assert_close(gradient("native"), gradient("unroll"))


@harness.needs_tf2
@independent_of_keras
def test_eager_jacobians_and_forward_gradients_match_the_loop():
    x, tangent = map(tf.constant, harness.random_arrays(SHAPE, SHAPE))
    cell = harness.built_cell(3, 5)

    def derivatives(engine):
        with tf.GradientTape() as tape:
            tape.watch(x)
            _, state = npu_dynamic_rnn(cell, x, None, tf.float32, [2, 6, 0, 3], engine=engine)
        with tf.autodiff.ForwardAccumulator(x, tangent) as accumulator:
            outputs, _ = npu_dynamic_rnn(cell, x, None, tf.float32, [2, 6, 0, 3], engine=engine)
        return tape.jacobian(state, x), accumulator.jvp(outputs)

    harness.assert_close(derivatives("native"), derivatives("unroll"))


@independent_of_keras
def test_wide_layers_match_the_loop_and_repeat_their_bits():
    def prepare(engine):
        def make_model():
            cell = harness.built_cell(67, 131)
            return lambda x, lengths: harness.with_gradients(
                lambda: npu_dynamic_rnn(cell, x, None, tf.float32, lengths, engine=engine),
                [x],
                lambda: cell.weights,
            )

        return harness.prepare(harness.USUAL_MODE, make_model, arrays)

    lengths = np.random.RandomState(0).randint(0, 4, 211).astype(np.int32)
    arrays = [harness.random_arrays((3, 211, 67))[0] / 4, lengths]
    native = prepare("native")
    harness.assert_close(native(*arrays), prepare("loop")(*arrays), 1e-3)
    harness.assert_close(native(*arrays), native(*arrays), tolerance=0)


@independent_of_keras
def test_threads_follow_tensorflow(monkeypatch):
    told = []
    recorder = types.SimpleNamespace(tfnpu_set_threads=told.append)
    monkeypatch.setattr(library, "LOADED", library.LOADED._replace(library=recorder))
    monkeypatch.setattr(threads, "_session_count", 0)
    monkeypatch.delenv("TF_NUM_INTRAOP_THREADS", raising=False)
    call("native")
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "11")
    call("native")
    monkeypatch.setattr(tf.config.threading, "get_intra_op_parallelism_threads", lambda: 13)
    call("native")
    session_config(harness.v1.ConfigProto(intra_op_parallelism_threads=17))
    call("native")
    session_config(harness.v1.ConfigProto())
    assert told == [len(os.sched_getaffinity(0)), 11, 13, 17, 17, 13]


@harness.needs_tf2
def test_inputs_that_no_tape_watches_get_their_gradient_from_an_op_of_its_own():
    cell, x = harness.built_cell(3, 5), tf.constant(harness.random_arrays(SHAPE)[0])

    def gradients(engine, x):
        with tf.GradientTape() as tape:
            outputs, _ = npu_dynamic_rnn(cell, x, None, tf.float32, [12, 0, 7, 3], engine=engine)
            loss = tf.reduce_sum(tf.sin(outputs))
        return [
            *tape.gradient(loss, list(map(harness.tf_variable, cell.weights))),
            *tf.gradients(loss, x),
        ]

    native = tf.function(gradients).get_concrete_function("native", x)
    ops = [op for op in native.graph.get_operations() if op.type == "TfnpuRnnGrad"]
    assert [len(op.outputs) - len(ops[0].outputs) for op in ops[:2]] == [0, -1]
    harness.assert_close(native(x=x), tf.function(gradients)("loop", x))
