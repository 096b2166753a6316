import os

import numpy as np
import pytest

from tfnpu.weights import WeightsError, read, write

from .reference import random_gru
from .samples import assert_same_function

OLD, NEW = random_gru(), random_gru(seed=1)
both_kinds = pytest.mark.parametrize("name", ["a.npz", "a.ckpt"])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@both_kinds
def test_replaces_only_with_force(name, tmp_path):
    write(OLD, tmp_path / name, format="ascend")
    before = contents(tmp_path)
    for path in tmp_path.iterdir():
        path.chmod(0o640)
    with pytest.raises(WeightsError, match="--force"):
        write(NEW, tmp_path / name, format="ascend")
    assert contents(tmp_path) == before
    write(NEW, tmp_path / name, format="ascend", force=True)
    assert_same_function(read(tmp_path / name), NEW)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o640}


@pytest.mark.parametrize(
    ("name", "source"),
    [("a.npz", "a.npz"), ("a.npz", "link.npz"), ("a.ckpt", "a.ckpt"), ("a.ckpt", "a.ckpt.index")],
)
def test_never_replaces_the_source(name, source, tmp_path):
    write(OLD, tmp_path / name, format="ascend")
    if source == "link.npz":
        (tmp_path / source).symlink_to(name)
    before, gru = contents(tmp_path), read(tmp_path / source)
    with pytest.raises(WeightsError, match="part of the source"):
        write(gru, tmp_path / name, format="ascend", force=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("failing_move", range(4))
def test_a_checkpoint_is_replaced_whole_or_not_at_all(failing_move, tmp_path, monkeypatch):
    write(OLD, tmp_path / "a.ckpt", format="ascend")
    before, moves, replace = contents(tmp_path), [], os.replace

    def flaky_replace(*paths):
        moves.append(paths)
        if len(moves) == failing_move + 1:
            raise OSError(5, "Input/output error")
        replace(*paths)

    monkeypatch.setattr(os, "replace", flaky_replace)
    with pytest.raises(WeightsError, match="Input/output error"):
        write(NEW, tmp_path / "a.ckpt", format="ascend", force=True)
    assert contents(tmp_path) == before


def test_old_files_that_cannot_be_put_back_are_kept(tmp_path, monkeypatch):
    write(OLD, tmp_path / "a.ckpt", format="ascend")
    before, replace = contents(tmp_path), os.replace

    def replace_once(*paths):
        replace(*paths)
        monkeypatch.setattr(os, "replace", lambda *_: replace(tmp_path / "none", tmp_path / "x"))

    monkeypatch.setattr(os, "replace", replace_once)
    with pytest.raises(WeightsError):
        write(NEW, tmp_path / "a.ckpt", format="ascend", force=True)
    assert {path.name: path.read_bytes() for path in tmp_path.rglob("a.ckpt*")} == before


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def save_half(file, array):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    write(OLD, tmp_path / "a.npy")
    before = contents(tmp_path)
    monkeypatch.setattr(np, "save", save_half)
    with pytest.raises(WeightsError, match="No space left"):
        write(NEW, tmp_path / "a.npy", force=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "format", "message"),
    [
        ("a.npz", None, "--to .*: ascend, cudnn, openvino"),
        ("a.txt", None, "--to"),
        ("a.npz", "caffe", "no format 'caffe'"),
        ("missing/a.npy", None, "no folder"),
        (".", "cudnn", "is a folder"),
        ("new/", "cudnn", "is a folder"),
    ],
)
def test_bad_targets(name, format, message, tmp_path):
    with pytest.raises(WeightsError, match=message):
        write(OLD, f"{tmp_path}/{name}", format=format, force=True)
    assert not contents(tmp_path)
