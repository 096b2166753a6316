"""What is particular to engine="cudnn". The conformance suite checks its results."""

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import default_on, independent_of_keras
from tfnpu import npu_dynamic_rnn
from tfnpu._src import devices, engines
from tfnpu._src.cells.gru_cell import CellWeights
from tfnpu._src.engines import cudnn
from tfnpu._src.engines.call import Call
from tfnpu._src.loop.arguments import as_sequences

from .. import cudnn_stand_in, harness
from . import test_conformance as conformance
from . import test_cudnn_recordings as recordings

pytestmark = independent_of_keras

every_recording = pytest.mark.parametrize("name", ["single", "ragged", "stacked_bidirectional"])


@every_recording
def test_packs_as_cudnn_does(name):
    recording = np.load(recordings.RECORDINGS / f"{name}.npz")
    suffixes = sorted(key[len("weight_ih") :] for key in recording if key.startswith("weight_ih"))
    cells = [CellWeights(*recordings.in_cell_layout(recording, suffix)) for suffix in suffixes]
    actual = harness.evaluate(harness.USUAL_MODE, lambda: lambda: cudnn.pack(cells), [])

    expected, units = recording["opaque"].copy(), recording["h0"].shape[-1]
    # A view, by cell, input or state, and gate. The cell has only the sum of a gate's biases.
    biases = expected[-6 * units * len(cells) :].reshape(len(cells), 2, 3, units)
    biases[:, 0, :2] += biases[:, 1, :2]
    biases[:, 1, :2] = 0
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.skipif(
    not (tf.test.is_built_with_cuda() and tf.config.experimental.get_visible_devices("GPU")),
    reason="needs an NVIDIA GPU",
)
class TestOnGpu:
    @every_recording
    def test_matches_the_recordings(self, name):
        recordings.test_matches_cudnn(name, "cudnn")

    def test_matches_loop_with_an_empty_row_and_nan_in_the_padding(self):
        actual = conformance.run("cudnn", unknown_axes=2, padding=np.nan)
        harness.assert_close(actual, conformance.reference())


@pytest.mark.parametrize("dtype", [tf.float16, tf.float32, tf.float64], ids=repr)
@pytest.mark.parametrize("shape", [(6, 4, 3), (None, None, 3)])
def test_builds_with_the_real_ops(monkeypatch, dtype, shape):
    cudnn_stand_in.pretend_gpu(monkeypatch)
    with harness.session_graph(control_flow_v2=True) as graph:
        x = harness.v1.placeholder(dtype, shape)
        cell = harness.random_cell(3, 5, dtype=dtype.name)
        results = npu_dynamic_rnn(cell, x, None, dtype, [2, 6, 0, 3], engine="cudnn")
        sources = [x, *map(harness.tf_variable, cell.weights)]
        gradients = tf.gradients(list(results), sources)
    assert results[0].shape.as_list() in ([*shape[:2], 5], [shape[0], 4, 5])  # 4 by the lengths.
    for gradient, source in zip(gradients, sources):
        assert gradient.shape.is_compatible_with(source.shape)
    kinds = [op.type for op in graph.get_operations() if op.type.startswith("Cudnn")]
    assert kinds == ["CudnnRNNV3", "CudnnRNNBackpropV3"]


@harness.needs_tf2
@default_on("keras3")
def test_one_forward_pass_serves_two_gradients(monkeypatch):
    cudnn_stand_in.install(monkeypatch)
    cell, x = harness.built_cell(3, 5), tf.constant(harness.random_arrays((6, 4, 3))[0])

    # Eagerly, because a graph's optimizer would merge the stand-in's two writes.
    def gradients(engine):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            results = npu_dynamic_rnn(cell, x, dtype=tf.float32, engine=engine)
        return [tape.gradient(result, x) for result in results]

    harness.assert_close(gradients("cudnn"), gradients("loop"))


def test_auto_never_picks_it(monkeypatch):
    cudnn_stand_in.pretend_gpu(monkeypatch)
    monkeypatch.delenv("TFNPU_ENGINE", raising=False)
    sequences = as_sequences(tf.zeros([6, 4, 3]), None, time_major=True)
    call = Call(harness.random_cell(3, 5), sequences, tf.zeros([4, 5]), None, on_npu=False)
    with harness.v1.variable_scope(None, "rnn"):  # The first step turns on reuse in its scope.
        assert cudnn.obstacle(call) is None
        assert engines.choose(call, "auto").engine != "cudnn"


@pytest.mark.parametrize(
    ("owner", "name", "answer", "reason"),
    [
        (tf.config.experimental, "get_visible_devices", [], "sees no GPU"),
        (tf.test, "is_built_with_cuda", False, "ROCm"),
        (devices, "npu_expected", True, "NPU"),
    ],
    ids=["no_gpu", "rocm", "npu"],
)
def test_refuses_other_devices(monkeypatch, owner, name, answer, reason):
    cudnn_stand_in.install(monkeypatch)
    monkeypatch.setattr(owner, name, lambda *_: answer)
    with pytest.raises(ValueError, match=reason):
        conformance.run("cudnn")


def test_refuses_a_batch_of_no_rows():
    with tf.Graph().as_default(), pytest.raises(ValueError, match="no rows"):
        cell = harness.random_cell(3, 5)
        npu_dynamic_rnn(cell, tf.zeros([6, 0, 3]), dtype=tf.float32, engine="cudnn")


@harness.needs_tf2
def test_refuses_xla(monkeypatch):
    cudnn_stand_in.install(monkeypatch)
    cell = harness.random_cell(3, 5)

    def call(x):
        return npu_dynamic_rnn(cell, x, dtype=tf.float32, engine="cudnn")

    with pytest.raises(ValueError, match="XLA cannot compile"):
        tf.function(call, jit_compile=True)(tf.zeros([6, 4, 3]))


def test_takes_bfloat16_only_where_the_op_does(monkeypatch):
    cudnn_stand_in.pretend_gpu(monkeypatch)
    with harness.session_graph(control_flow_v2=True):
        x = harness.v1.placeholder(tf.bfloat16, [6, 4, 3])
        cell = harness.random_cell(3, 5, dtype="bfloat16")
        try:
            tf.raw_ops.CudnnRNNV3(
                input=x, input_h=x, input_c=x, params=x[0, 0], sequence_lengths=[6] * 4
            )
        except TypeError:
            with pytest.raises(ValueError, match="no cuDNN kernel for bfloat16"):
                npu_dynamic_rnn(cell, x, dtype=tf.bfloat16, engine="cudnn")
        else:
            outputs, _ = npu_dynamic_rnn(cell, x, dtype=tf.bfloat16, engine="cudnn")
            assert outputs.dtype == tf.bfloat16
