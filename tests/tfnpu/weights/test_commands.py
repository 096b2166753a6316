import shlex

import numpy as np
import pytest

from tfnpu._src.commands.cli import main
from tfnpu.weights import Activation, read, write

from .reference import random_gru
from .samples import assert_same_function


@pytest.fixture
def tfnpu(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


def test_inspect(tfnpu):
    gru = random_gru(layers=2, directions=2, clip=1.5, reset_after=False)
    write(gru, "a.npz", format="openvino", scope="enc\x1b")
    assert tfnpu("inspect a.npz") == (
        0,
        "'enc\\x1b'\n"
        "  format:     openvino\n"
        "  depth:      3\n"
        "  units:      5\n"
        "  layers:     2\n"
        "  directions: forward and backward\n"
        "  variant:    reset before, sigmoid, tanh, clip 1.5\n"
        "  dtype:      float32\n",
        "",
    )


def test_convert_prints_the_notes_of_both_sides(tfnpu):
    gru = random_gru(layers=2)
    write(gru, "a.raw")
    line = "convert a.raw b.npz --depth 3 --units 5 --unidirectional --to Ascend --gate-order rzh"
    status, out, err = tfnpu(line)
    assert (status, out) == (0, "Wrote 'gru' to 'b.npz'\n")
    assert "note on the source: A raw file" in err
    assert "note on the target: Run the op with gate_order='rzh'" in err
    assert_same_function(read("b.npz"), gru)

    status, out, err = tfnpu(line)
    assert (status, out) == (2, "")
    assert err.startswith("tfnpu: error: 'b.npz' exists.")
    assert "gate_order='zrh'" in tfnpu(f"{line} --force --to-gate-order zrh")[2]


def test_convert_stacks_names_and_takes_stated_facts(tfnpu):
    gru = random_gru(layers=2, activations=(Activation("sigmoid"), Activation("relu")), clip=0.5)
    write(gru, "a.npz", format="openvino")
    with np.load("a.npz") as file:
        bare = {f"gru{n}/{key}": file[f"layer_{n}_of_2/{key}"] for n in (1, 2) for key in "WRB"}
    np.savez("bare.npz", **bare)
    assert tfnpu("inspect bare.npz")[1].count("note:       The file does not record the act") == 2
    flags = "--to openvino --name 1 --name 2 --activations sigmoid relu --clip 0.5"
    assert tfnpu(f"convert bare.npz b.npz {flags}")[0] == 0
    assert_same_function(read("b.npz"), gru)
