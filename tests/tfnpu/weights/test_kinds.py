"""LSTMs and plain RNNs through every format, and beside GRUs in one file."""

import numpy as np
import pytest

from tfnpu._src.commands import cli
from tfnpu._src.weights.storage.checkpoints import write_variables
from tfnpu.weights import Activation, WeightsError, read, read_all, write

from .reference import RANDOM, random_lstm, random_rnn
from .samples import assert_same_function

SIZES = {"depth": 3, "units": 5, "num_layers": 2, "bidirectional": True}
RELU = Activation("relu")
# The target, and the library that it needs
TARGETS = {
    "ascend": ("a.npz", None),
    "cudnn": ("a.npy", None),
    "keras": ("a.h5", "h5py"),
    "onnx": ("a.onnx", "onnx"),
    "openvino": ("a.npz", None),
    "pytorch": ("a.pt", "torch"),
    "tensorflow": ("a.ckpt", None),
}


def target(format, folder):
    name, library = TARGETS[format]
    if library:
        pytest.importorskip(library)
    return folder / name


@pytest.mark.parametrize("kind", ["lstm", "rnn"])
@pytest.mark.parametrize("format", TARGETS)
def test_two_layers_in_two_directions_make_the_round_trip(format, kind, tmp_path):
    original, path = RANDOM[kind](layers=2, directions=2), target(format, tmp_path)
    if (format, kind) == ("ascend", "rnn"):
        with pytest.raises(WeightsError, match="Ascend has no op"):
            write(original, path, format=format)
        return
    write(original, path, format=format)
    again = read(path, **SIZES)
    assert type(again) is type(original)
    assert_same_function(again, original)


FEATURES = {
    "peepholes": ({"peepholes": True}, ("onnx", "tensorflow")),
    "projection": ({"projection": 2}, ("pytorch", "tensorflow")),
    "cell_clip": ({"cell_clip": 0.3}, ("tensorflow",)),
    "clip": ({"clip": 0.5}, ("onnx", "openvino")),
}


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("format", TARGETS)
def test_a_feature_is_kept_or_refused_by_name(format, feature, tmp_path):
    options, holders = FEATURES[feature]
    lstm, path = random_lstm(layers=2, directions=2, **options), target(format, tmp_path)
    if format in holders:
        write(lstm, path, format=format)
        assert_same_function(read(path, cell_clip=lstm.cell_clip), lstm)
    else:
        with pytest.raises(WeightsError, match=feature):
            write(lstm, path, format=format)
        assert not list(tmp_path.iterdir())


def test_a_refusal_suggests_no_format_that_lacks_the_other_feature(tmp_path):
    with pytest.raises(WeightsError, match="peepholes") as raised:
        write(random_lstm(peepholes=True, projection=2), tmp_path / "a.npy")
    assert "TensorFlow and" in str(raised.value)
    assert "ONNX" not in str(raised.value)
    assert "PyTorch" not in str(raised.value)


@pytest.mark.parametrize("format", ["cudnn", "pytorch", "tensorflow"])
def test_an_activation_that_a_file_cannot_record_is_noted_both_ways(format, tmp_path):
    rnn, path = random_rnn(activations=(RELU,)), target(format, tmp_path)
    assert "relu" in str(write(rnn, path))
    sizes = {"kind": "rnn", "depth": 3, "units": 5, "num_layers": 1, "bidirectional": False}
    assert "tanh" in str(read(path, **sizes).notes)
    assert_same_function(read(path, activation="relu", **sizes), rnn)


def test_the_forget_bias_is_not_rounded_in_float16(tmp_path):
    rng = np.random.RandomState(0)
    kernel, bias = (rng.uniform(-0.1, 0.1, shape).astype("f2") for shape in [(8, 20), 20])
    write_variables(tmp_path / "a", {"lstm_cell/kernel": kernel, "lstm_cell/bias": bias})
    forget = read(tmp_path / "a").layers[0][0].input_bias[5:10]
    np.testing.assert_allclose(forget, bias[10:15].astype("f4") + 1, atol=1e-7)


@pytest.fixture
def mixed(tmp_path):
    """A GRU, an LSTM, and an LSTM that cannot be read."""
    arrays = {}
    for kind in ("lstm", "gru"):
        write(
            RANDOM[kind](), tmp_path / "one.npz", format="openvino", scope=f"rnn_{kind}", force=True
        )
        arrays.update(np.load(tmp_path / "one.npz"))
    arrays.update({"broken/W": np.ones((20, 3)), "broken/R": np.ones((20, 5))})
    np.savez(tmp_path / "mixed.npz", **arrays)
    return tmp_path / "mixed.npz"


def test_a_gru_comes_first_as_in_release_1(mixed):
    assert [each.name for each in read_all(mixed)] == ["rnn_gru"]
    assert read(mixed).name == read(mixed, "rnn").name == "rnn_gru"
    assert read(mixed, "lstm").name == read(mixed, "rnn", kind="lstm").name == "rnn_lstm"
    with pytest.raises(WeightsError, match="has no B"):
        read_all(mixed, kind="all")


def test_the_commands_tell_of_every_kind(mixed, tmp_path, capsys):
    assert cli.main(["inspect", str(mixed)]) == 0
    listing = capsys.readouterr().out
    assert all(part in listing for part in ("'rnn_gru'", "LSTM, sigmoid", "unreadable"))
    assert cli.main(["convert", str(mixed), str(tmp_path / "out.npy")]) == 0
    assert "also holds the LSTM 'rnn_lstm'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "contents", "what"),
    [
        ("a.h5", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.onnx", b"\n<!DOCTYPE html>", "web page"),
        ("a.tgz", b"\x1f\x8b\x08\0", "Unpack"),
        ("a.tflite", b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        ("a.xml", b'<?xml version="1.0"?>\n<net name="a">', "OpenVINO IR"),
        ("a.pkl", b"\x80\x04\x95", "pickle"),
        ("model.json", b'{"class_name": "Sequential"}', "JSON"),
        ("a.params", b"\x12\x01", "MXNet"),
    ],
)
def test_a_file_that_no_format_reads_is_named(name, contents, what, tmp_path):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(WeightsError, match=what):
        read(tmp_path / name)
