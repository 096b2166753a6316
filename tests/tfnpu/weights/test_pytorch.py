import dataclasses
import sys
import zipfile

import numpy as np
import pytest

from tfnpu import weights
from tfnpu._src.weights.model import SIGMOID, Activation, WeightsError

from .reference import random_gru, run

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")
nn = torch.nn
both_kinds = pytest.mark.parametrize("file", ["model.pt", "model.safetensors"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def save(state, path):
    (safetensors.save_file if path.suffix == ".safetensors" else torch.save)(state, path)
    return path


def assert_same_function(gru, module):
    x, h0 = torch.randn(6, 4, 3), torch.randn(module.num_layers * (1 + module.bidirectional), 4, 5)
    with torch.no_grad():
        expected = module(x, h0)
    for actual, wanted in zip(run(gru, x.numpy(), h0.numpy()), expected):
        np.testing.assert_allclose(actual, wanted.numpy(), atol=1e-5, rtol=0)


@both_kinds
@pytest.mark.parametrize(
    "options", [{"num_layers": 2, "bidirectional": True}, {"bias": False}, {"num_layers": 11}]
)
def test_a_state_dict_computes_the_same(file, options, tmp_path):
    module = nn.GRU(3, 5, **options)
    path = save(module.state_dict(), tmp_path / file)
    assert_same_function(weights.read(path.rename(tmp_path / "nameless")), module)


@both_kinds
@pytest.mark.parametrize("scope", [None, "rnn"])
def test_pytorch_loads_what_is_written(file, scope, tmp_path):
    gru, module = random_gru(layers=2, directions=2), nn.GRU(3, 5, 2, bidirectional=True)
    weights.write(gru, tmp_path / file, scope=scope)
    state = (torch.load if file.endswith(".pt") else safetensors.load_file)(tmp_path / file)
    (nn.ModuleDict({scope: module}) if scope else module).load_state_dict(state, strict=True)
    assert_same_function(gru, module)


def test_grus_are_found_in_a_training_checkpoint(tmp_path):
    parts = {"gru": nn.GRU(3, 5), "lstm": nn.LSTM(3, 5), "cell": nn.GRUCell(3, 5)}
    model = nn.ModuleDict({"module": nn.ModuleDict(parts)})
    checkpoint = {"model": model.state_dict(), "epoch": 3, "losses": [0.5]}
    checkpoint["optimizer"] = torch.optim.SGD(model.parameters()).state_dict()
    checkpoint["itself"] = checkpoint
    gru, cell = weights.read_all(save(checkpoint, tmp_path / "last.pth"))
    assert (gru.name, cell.name) == ("model.module.gru", "model.module.cell")
    assert_same_function(gru, parts["gru"])
    x = torch.randn(4, 3)
    expected = parts["cell"](x).detach().numpy()
    np.testing.assert_allclose(run(cell, x.numpy()[None])[0][0], expected, atol=1e-5)


@both_kinds
@pytest.mark.parametrize("stored, read", [("float16", "float16"), ("bfloat16", "float32")])
def test_narrow_floats_lose_nothing(file, stored, read, tmp_path):
    module = nn.GRU(3, 5).to(getattr(torch, stored))
    gru = weights.read(save(module.state_dict(), tmp_path / file))
    assert gru.layers[0][0].input_kernel.dtype == read
    assert_same_function(gru, module.float())


def test_the_old_serialization_and_a_compressed_archive(tmp_path):
    module = nn.GRU(3, 5)
    torch.save(module.state_dict(), tmp_path / "old", _use_new_zipfile_serialization=False)
    assert_same_function(weights.read(tmp_path / "old"), module)
    stored = zipfile.ZipFile(save(module.state_dict(), tmp_path / "a.pt"))
    with stored, zipfile.ZipFile(tmp_path / "b.pt", "w", zipfile.ZIP_DEFLATED) as compressed:
        for name in stored.namelist():
            compressed.writestr(name, stored.read(name))
    assert_same_function(weights.read(tmp_path / "b.pt"), module)


def test_shards_are_read_together(tmp_path):
    module = nn.GRU(3, 5, 2)
    items = list(module.state_dict().items())
    first = save(dict(items[:4]), tmp_path / "model-00001-of-00002.safetensors")
    with pytest.raises(WeightsError, match=r"00002-of-00002.* is missing"):
        weights.read(first)
    save(dict(items[4:]), tmp_path / "model-00002-of-00002.safetensors")
    assert_same_function(weights.read(first), module)


def test_safetensors_needs_no_torch(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    weights.write(random_gru(), tmp_path / "a.safetensors")
    assert weights.read(tmp_path / "a.safetensors").units == (5,)
    with pytest.raises(WeightsError, match="pip install torch"):
        weights.write(random_gru(), tmp_path / "a.pt")


def test_code_in_a_pickle_is_not_run(tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    with pytest.raises(WeightsError, match="could run code"):
        weights.read(save({"extra": MakesAFile()}, tmp_path / "a.pt"))
    assert not (tmp_path / "made").exists()


def changed(**tensors):
    state = {**nn.GRU(3, 5, 2).state_dict(), **tensors}
    return {key: tensor for key, tensor in state.items() if tensor is not None}


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: nn.GRU(3, 5), r"model\.state_dict\(\)"),
        (lambda: nn.Linear(3, 5).state_dict(), "no GRU"),
        (lambda: changed(bias_hh_l1=None), "lacks.*bias_hh_l1"),
        (lambda: changed(weight_hh_l0_raw=torch.ones(15, 5)), "has.*weight_hh_l0_raw"),
        (
            lambda: nn.utils.parametrizations.weight_norm(
                nn.GRU(3, 5), "weight_ih_l0"
            ).state_dict(),
            "norm",
        ),
        (lambda: changed(weight_ih_l0=torch.ones(1).expand(15, 10**11)), "claims"),
        (lambda: changed(weight_ih_l0=torch.ones(14, 3)), "shapes"),
        (lambda: changed(weight_ih_l0=torch.ones(15, 3, dtype=torch.int8)), "int8"),
        (lambda: changed(weight_ih_l0=torch.ones(15, 3, device="meta")), "meta"),
    ],
)
def test_what_is_no_whole_gru_is_refused(make, message, tmp_path):
    with pytest.raises(WeightsError, match=message):
        weights.read(save(make(), tmp_path / "a.pt"))


@both_kinds
def test_a_cut_off_file_is_refused(file, tmp_path):
    path = save(changed(), tmp_path / file)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(WeightsError, match="cut off"):
        weights.read(path)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"reset_after": False}, "reset gate"),
        ({"activations": (SIGMOID, Activation("relu"))}, "relu"),
        ({"backwards": True}, "backwards"),
        ({"layers": random_gru().layers + random_gru(5, 7).layers}, "equally wide"),
    ],
)
def test_what_nn_gru_cannot_hold_is_refused(changes, message, tmp_path):
    with pytest.raises(WeightsError, match=message):
        weights.write(dataclasses.replace(random_gru(), **changes), tmp_path / "a.pt")


def test_torchscript_is_named_under_any_suffix(tmp_path):
    torch.jit.save(torch.jit.trace(torch.nn.Linear(3, 5), torch.ones(3)), str(tmp_path / "a.jit"))
    with pytest.raises(WeightsError, match="is a TorchScript program"):
        weights.read(tmp_path / "a.jit")
