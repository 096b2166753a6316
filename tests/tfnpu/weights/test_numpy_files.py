import io
import zipfile

import numpy as np
import pytest

from tfnpu._src.weights.storage import numpy_files
from tfnpu.weights import WeightsError, read, write

from .reference import random_gru
from .samples import assert_same_function


def test_a_header_that_claims_terabytes(tmp_path):
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": (1 << 32, 1 << 32)}
    np.lib.format.write_array_header_1_0(header, fields)
    (tmp_path / "a.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("opaque.npy", header.getvalue())
    for name in ("a.npy", "a.npz"):
        with pytest.raises(WeightsError, match="too short for its shape"):
            read(tmp_path / name)


def test_an_archive_that_expands_too_far(tmp_path, monkeypatch):
    monkeypatch.setattr(numpy_files, "_ALWAYS_ALLOWED_BYTES", 1000)
    np.savez_compressed(tmp_path / "a.npz", np.zeros(300000))
    with pytest.raises(WeightsError, match="claims to hold"):
        read(tmp_path / "a.npz")


def test_pickles_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(WeightsError, match="pickled"):
        read(tmp_path / "a.npy")


def test_compressed_big_endian_arrays_in_column_order(tmp_path):
    write(random_gru(), tmp_path / "a.npz", format="openvino")
    with np.load(tmp_path / "a.npz") as file:
        turned = {key: np.asfortranarray(file[key].astype(">f4")) for key in "WRB"}
    np.savez_compressed(tmp_path / "b.npz", **turned)
    gru = read(tmp_path / "b.npz")
    assert_same_function(gru, random_gru())
    assert gru.layers[0][0].input_kernel.dtype.isnative


@pytest.mark.parametrize(("name", "format"), [("a.npy", "cudnn"), ("a.npz", "openvino")])
def test_a_file_cut_off_anywhere(name, format, tmp_path):
    path = tmp_path / name
    write(random_gru(), path, format=format)
    content = path.read_bytes()
    for length in range(3, len(content), 61):
        path.write_bytes(content[:length])
        with pytest.raises(WeightsError, match="cut off"):
            read(path, depth=3, units=5)


def test_an_archive_of_something_else(tmp_path):
    np.savez(tmp_path / "a.npz", images=np.ones(3), labels=np.ones(3))
    with pytest.raises(WeightsError, match="holds 'images', 'labels'"):
        read(tmp_path / "a.npz")
