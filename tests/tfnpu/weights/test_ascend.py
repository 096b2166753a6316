"""Against DynamicGRUV2's documented equations; there is no card to run it on."""

import numpy as np
import pytest
import tensorflow as tf

from tfnpu.ascend import DynamicGRUV2
from tfnpu.weights import WeightsError, read, write

from .reference import random_gru, run
from .samples import assert_same_function, sample

SHAPES = {"weight_input": (3, 15), "weight_hidden": (5, 15), "bias_input": 15, "bias_hidden": 15}


def dynamic_gru_v2(x, h, gate_order, weight_input, weight_hidden, bias_input, bias_hidden):
    outputs = []
    for step in x:
        i = dict(zip(gate_order, np.split(step @ weight_input + bias_input, 3, axis=1)))
        s = dict(zip(gate_order, np.split(h @ weight_hidden + bias_hidden, 3, axis=1)))
        reset, update = (1 / (1 + np.exp(-i[gate] - s[gate])) for gate in "rz")
        h = (1 - update) * np.tanh(i["h"] + reset * s["h"]) + update * h
        outputs.append(h)
    return np.stack(outputs)


def assert_computed_by(gru, variables, gate_order):
    x, h0, _ = sample(gru)
    documented = dynamic_gru_v2(x, h0[0], gate_order, **variables)
    np.testing.assert_allclose(run(gru, x, h0)[0], documented, atol=1e-5)


def random_variables():
    rng = np.random.RandomState(3)
    return {name: rng.uniform(-1, 1, shape) for name, shape in SHAPES.items()}


@pytest.mark.parametrize("order", [None, "zrh", "rzh"])
def test_reads_either_order(order, tmp_path):
    np.savez(tmp_path / "a.npz", **random_variables())
    gru = read(tmp_path / "a.npz", gate_order=order)
    assert_computed_by(gru, random_variables(), order or "zrh")
    assert "untested" in gru.notes[0]
    assert ("assumed zrh" in gru.notes[-1]) == (order is None)


@pytest.mark.parametrize("order", ["zrh", "rzh"])
@pytest.mark.parametrize("name", ["a.npz", "a.ckpt"])
def test_writes_either_order(name, order, tmp_path):
    gru, path = random_gru(), tmp_path / name
    notes = write(gru, path, format="ascend", gate_order=order, scope="rnn")
    assert order in notes[1]

    def load(key):
        if name == "a.npz":
            return np.load(path)[f"rnn/dynamicgruv2/{key}"]
        return tf.train.load_variable(str(path), f"rnn/dynamic_gru_v2/dynamicgruv2/{key}")

    assert_computed_by(gru, {key: load(key) for key in SHAPES}, order)
    assert_same_function(read(path, gate_order=order), gru)


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("name", ["a.npz", "a.ckpt"])
def test_a_stack_is_several_ops_and_reads_back_as_one(name, layers, tmp_path):
    gru = random_gru(layers=layers, directions=2)
    assert "several" in write(gru, tmp_path / name, format="ascend")[-1]
    assert_same_function(read(tmp_path / name), gru)


@pytest.mark.parametrize(
    ("options", "length"),
    [({}, 2**15), ({"steps": 7, "batch_size": 2, "scope": "dynamic_gru_v2"}, 7)],
)
def test_a_default_saver_restores_it_into_the_layer(options, length, tmp_path):
    gru, path, v1 = random_gru(), str(tmp_path / "a.ckpt"), tf.compat.v1
    write(gru, path, format="ascend", **options)
    with tf.Graph().as_default(), v1.Session() as session:
        layer = DynamicGRUV2(5, tf.float32)
        layer.build([7, options.get("batch_size", 16), 3])
        v1.train.Saver().restore(session, path)
        *weights, lengths = session.run(list(layer.weights))
    assert_computed_by(gru, dict(zip(SHAPES, weights)), "zrh")
    assert list(lengths) == [length] * options.get("batch_size", 16)


def test_a_recorded_order_is_used_and_cannot_be_contradicted(tmp_path):
    write(random_gru(), tmp_path / "a.npz", format="ascend", gate_order="rzh")
    assert_same_function(read(tmp_path / "a.npz"), random_gru())
    with pytest.raises(WeightsError, match="records the gate order 'rzh'"):
        read(tmp_path / "a.npz", gate_order="zrh")


def test_a_missing_bias_is_zero(tmp_path):
    variables = random_variables()
    del variables["bias_hidden"]
    np.savez(tmp_path / "a.npz", **variables)
    gru = read(tmp_path / "a.npz")
    assert_computed_by(gru, {**variables, "bias_hidden": 0}, "zrh")
    assert "no bias_hidden" in gru.notes[-1]


def test_refuses_four_gates(tmp_path):
    np.savez(tmp_path / "a.npz", weight_input=np.ones((3, 20)), weight_hidden=np.ones((5, 20)))
    with pytest.raises(WeightsError, match="of any GRU are"):
        read(tmp_path / "a.npz", gate_order="rzh")


@pytest.mark.parametrize("kind", [{"reset_after": False}, {"clip": 1.0}, {"backwards": True}])
def test_refuses_what_the_op_cannot_run(kind, tmp_path):
    with pytest.raises(WeightsError, match="DynamicGRUV2"):
        write(random_gru(**kind), tmp_path / "a.npz", format="ascend")
