"""LSTMs and plain RNNs against PyTorch, ONNX Runtime, OpenVINO and Ascend's equations."""

import numpy as np
import pytest
import tensorflow as tf

from tfnpu.ascend import DynamicRNN
from tfnpu.weights import Activation, WeightsError, read, write

from .reference import RANDOM, random_lstm, run
from .samples import assert_same_function, sample
from .test_openvino import evaluate, stored_node  # noqa: F401

SIGMOID, TANH, RELU = map(Activation, ("sigmoid", "tanh", "relu"))


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=0)


def parts(rnn, states):
    """h, and then any c, each `[layers * directions, batch, width]`."""
    return [np.stack(each) for each in (zip(*states) if rnn.kind == "lstm" else [states])]


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


MODULES = [
    ("LSTM", {}),
    ("LSTM", {"proj_size": 2}),
    ("LSTM", {"bias": False}),
    ("RNN", {"nonlinearity": "relu"}),
    ("GRU", {"bias": False}),
]


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(("name", "options"), MODULES)
def test_a_torch_module_in_memory_and_back(name, options, torch, tmp_path):
    module, fresh = (getattr(torch.nn, name)(3, 5, 2, bidirectional=True, **options) for _ in "ab")
    rnn = read(torch.nn.ModuleDict({"encoder": module}))
    assert (rnn.name, rnn.notes) == ("encoder", ())
    x, h0, _ = sample(rnn)
    state = tuple(map(torch.tensor, parts(rnn, h0)))
    with torch.no_grad():
        theirs = module(torch.tensor(x), state if name == "LSTM" else state[0])[0]
    close(run(rnn, x, h0)[0], theirs)
    write(rnn, tmp_path / "a.pt", bias=options.get("bias", True))
    fresh.load_state_dict(torch.load(tmp_path / "a.pt"))
    assert all(map(torch.equal, fresh.parameters(), module.parameters()))


@pytest.mark.parametrize("name", ["GRUCell", "LSTMCell", "RNNCell"])
def test_a_torch_cell_loads_back_as_the_note_says(name, torch, tmp_path):
    cell, fresh = (getattr(torch.nn, name)(3, 5) for _ in "ab")
    rnn = read(cell.state_dict())
    assert f"--to-cell {name}" in str(write(rnn, tmp_path / "a.pt"))
    write(rnn, tmp_path / "b.pt", cell=name)
    fresh.load_state_dict(torch.load(tmp_path / "b.pt"))
    assert all(map(torch.equal, fresh.parameters(), cell.parameters()))
    with pytest.raises(WeightsError, match="not zero"):
        write(rnn, tmp_path / "c.pt", bias=False)


def test_a_torch_cell_of_ones_own_gets_notes(torch):
    class Normed(torch.nn.LSTMCell):
        def forward(self, x, state):
            return super().forward(self.norm(x), state)

    cell = Normed(3, 5)
    cell.norm = torch.nn.LayerNorm(3)
    assert "forward" in read(cell).notes[0]
    assert "norm.weight" in read(cell.state_dict()).notes[0]


def test_numpy_values_beside_a_state_dict_are_passed_over(torch, tmp_path):
    module = torch.nn.LSTM(3, 5)
    torch.save(
        {"loss": np.float64(0.3), "seen": np.arange(3), "net": module.state_dict()},
        tmp_path / "a.pt",
    )
    assert_same_function(read(tmp_path / "a.pt"), read(module))


def test_a_torch_file_with_a_wrong_checksum_is_refused(torch, tmp_path):
    path, state = tmp_path / "a.pt", torch.nn.LSTM(1, 1).state_dict()
    state["weight_hh_l0"][:] = 0.3
    torch.save(state, path)
    path.write_bytes(path.read_bytes().replace(np.float32(0.3).tobytes(), b"1234", 1))
    with pytest.raises(WeightsError, match="damaged"):
        read(path)


@pytest.mark.parametrize("kind", ["lstm", "rnn"])
def test_cudnns_buffer_has_the_order_of_torchs_parameters(kind, torch, tmp_path):
    module = getattr(torch.nn, kind.upper())(3, 5, 2, bidirectional=True)
    named = sorted(module.state_dict().items(), key=lambda item: item[0].startswith("bias"))
    write(read(module), tmp_path / "a.npy")
    close(np.load(tmp_path / "a.npy"), np.concatenate([value.flatten() for _, value in named]))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("lstm", {"directions": 2, "peepholes": True, "clip": 0.8}),
        (
            "lstm",
            {"backwards": True, "activations": (Activation("hardsigmoid", 0.2, 0.5), RELU, TANH)},
        ),
        ("rnn", {"directions": 2, "clip": 0.8}),
        ("rnn", {"directions": 2, "activations": (Activation("leakyrelu", 0.3),)}),
        ("rnn", {"backwards": True, "activations": (RELU,)}),
    ],
)
def test_onnx_runtime_runs_a_written_model(kind, options, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    rnn, path = RANDOM[kind](layers=2, **options), tmp_path / "a.onnx"
    write(rnn, path)
    x, h0, lengths = sample(rnn)
    lengths = np.where(lengths == 1, 0, lengths)
    states = dict(zip(["initial_h", "initial_c"], parts(rnn, h0)))
    session = runtime.InferenceSession(str(path))
    y, *last = session.run(None, {"X": x, "sequence_lens": lengths, **states})
    expected_y, expected_last = run(rnn, x, h0, lengths)
    close(y, expected_y)
    close(last, parts(rnn, expected_last))
    assert_same_function(read(path), rnn)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["LSTM", "RNN"])
def test_reads_torchs_onnx_export_even_behind_casts(name, torch, tmp_path):
    onnx = pytest.importorskip("onnx")
    module = getattr(torch.nn, name)(3, 5, 2, bidirectional=True).half().float()
    path = str(tmp_path / "a.onnx")
    torch.onnx.export(module, (torch.ones(7, 1, 3),), path, dynamo=False)
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        cast = onnx.helper.make_node("Cast", [f"{tensor.name}_half"], [tensor.name], to=1)
        half = onnx.numpy_helper.to_array(tensor).astype(np.float16)
        tensor.CopyFrom(onnx.numpy_helper.from_array(half, cast.input[0]))
        model.graph.node.insert(0, cast)
    onnx.save(model, path)
    assert_same_function(read(path), read(module))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("lstm", {}),
        ("lstm", {"activations": (SIGMOID, RELU, TANH), "clip": 0.75}),
        ("rnn", {"activations": (RELU,), "clip": 0.75}),
    ],
)
def test_openvino_runs_a_written_node(kind, options, evaluate, tmp_path):  # noqa: F811
    rnn = RANDOM[kind](directions=2, **options)
    write(rnn, tmp_path / "a.npz", format="openvino")
    arrays, attributes = stored_node(tmp_path / "a.npz")
    x, h0, lengths = sample(rnn)
    states = [each.swapaxes(0, 1) for each in parts(rnn, h0)]
    y = evaluate(kind, x.swapaxes(0, 1), *states, lengths, *arrays, **attributes)
    close(y.transpose(2, 0, 1, 3).reshape(7, 6, -1), run(rnn, x, h0, lengths)[0])


@pytest.mark.parametrize("forget_bias", [None, 0.7])
def test_ascends_lstm_restores_a_checkpoint_and_saves_one(forget_bias, tmp_path):
    lstm, path, v1 = random_lstm(), str(tmp_path / "a.ckpt"), tf.compat.v1
    x = sample(lstm)[0]
    write(lstm, path, format="ascend", batch_size=6, forget_bias=forget_bias)
    with tf.Graph().as_default(), v1.Session() as session:
        y = DynamicRNN(5, tf.float32, forget_bias=forget_bias or 0.0)(tf.constant(x))[0]
        v1.train.Saver().restore(session, path)
        close(session.run(y), run(lstm, x)[0])
    again = read(path, forget_bias=forget_bias)
    assert_same_function(again, lstm)
    assert ("forget_bias" in str(again.notes)) == (forget_bias is None)
