import dataclasses
from pathlib import Path

import numpy as np
import pytest

from tfnpu.weights import WeightsError, read, stack, write

from .reference import random_gru, run
from .samples import assert_same_function

RECORDINGS = sorted((Path(__file__).parents[2] / "data" / "cudnn").glob("*.npz"))
SIZES = {"depth": 3, "units": 5, "num_layers": 3, "bidirectional": True}


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_agrees_with_what_cudnn_recorded(path, tmp_path):
    recorded = dict(np.load(path))
    depth, units = recorded["x"].shape[2], recorded["h0"].shape[2]
    gru = read(path, depth=depth, units=units, bidirectional=recorded["y"].shape[2] > units)
    outputs, states = run(gru, recorded["x"], recorded["h0"], recorded["lengths"])
    np.testing.assert_allclose(outputs, recorded["y"], atol=1e-12)
    np.testing.assert_allclose(states, recorded["hn"], atol=1e-12)
    write(gru, tmp_path / "again.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "again.npy"), recorded["opaque"])


@pytest.mark.parametrize("name", ["a.npy", "A.NPY", "a.npz", "a.raw", "buffer"])
def test_round_trip(name, tmp_path):
    gru = random_gru(layers=3, directions=2)
    (note,) = write(gru, tmp_path / name, format="cudnn")
    assert "--depth 3 --units 5 --num-layers 3 --bidirectional" in note
    again = read(tmp_path / name, format=None if "." in name else "cudnn", **SIZES)
    assert_same_function(again, gru)
    assert any("assumed float32" in note for note in again.notes) == (".np" not in name.lower())


def test_raw_doubles(tmp_path):
    buffer = np.arange(150, dtype=np.float64)
    (tmp_path / "a.raw").write_bytes(buffer.tobytes())
    gru = read(tmp_path / "a.raw", dtype="float64", depth=3, units=5)
    assert "--dtype float64" in write(gru, tmp_path / "b.raw")[0]
    assert (tmp_path / "b.raw").read_bytes() == buffer.tobytes()


def test_infers_sizes_only_where_one_reading_fits(tmp_path):
    path = tmp_path / "a.npy"
    write(random_gru(layers=3, directions=2), path)
    gru = read(path, depth=3, units=5)
    assert (len(gru.layers), gru.bidirectional) == (3, True)
    assert "only GRU of its length" in gru.notes[0]
    with pytest.raises(WeightsError, match="--depth 20 --units 5 --num-layers 2 --bidirectional"):
        read(path, units=5, bidirectional=True)
    with pytest.raises(WeightsError, match="fit several"):
        read(path)


@pytest.mark.parametrize(
    ("buffer", "message"),
    [
        (np.zeros(5 * (3 + 5 + 2)), "give --kind"),
        (np.zeros(149), "cut off"),
        (np.zeros((15, 10)), "is flat"),
        (np.zeros(150, np.int8), "as floats"),
    ],
)
def test_refuses_other_arrays(buffer, message, tmp_path):
    np.save(tmp_path / "a.npy", buffer)
    with pytest.raises(WeightsError, match=message):
        read(tmp_path / "a.npy", depth=3, units=5)


@pytest.mark.parametrize(
    ("gru", "message"),
    [
        (random_gru(reset_after=False), "reset gate before"),
        (random_gru(clip=1.0), "no clip"),
        (dataclasses.replace(random_gru(), backwards=True), "backwards"),
        (stack([random_gru(), random_gru(depth=5, units=4)]), "equally wide"),
    ],
)
def test_refuses_what_cudnn_cannot_run(gru, message, tmp_path):
    with pytest.raises(WeightsError, match=message):
        write(gru, tmp_path / "a.npy")
    assert not list(tmp_path.iterdir())
