import importlib.util
import sys

import numpy as np
import pytest

from tfnpu.weights import Activation, Direction, GRUWeights, WeightsError, read, write

from .reference import random_gru, run
from .samples import assert_same_function, sample

UNUSUAL = {"activations": (Activation("sigmoid"), Activation("relu")), "clip": 0.75}


@pytest.fixture(scope="module")
def evaluate():
    """Run one node in OpenVINO, given the name of its op, its inputs and its attributes."""
    if importlib.util.find_spec("openvino") is None:
        pytest.skip("needs openvino")
    sys.modules["openvino.tools.ovc"] = None  # Importing the converter would report a usage event.
    import openvino
    from openvino import opset3, opset5

    core = openvino.Core()

    def evaluate(op, x, *others, **attributes):
        parameter = opset5.parameter(list(x.shape), np.float32)
        make = {
            "cell": opset3.gru_cell,
            "sequence": opset5.gru_sequence,
            "lstm": opset5.lstm_sequence,
            "rnn": opset5.rnn_sequence,
        }[op]
        node = make(parameter, *(opset5.constant(each.copy()) for each in others), **attributes)
        model = openvino.Model(node.outputs(), [parameter])
        compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        return compiled([np.ascontiguousarray(x)])[0]

    return evaluate


def stored_node(path, prefix=""):
    with np.load(path) as file:
        node = {key[len(prefix) :]: file[key] for key in file if key.startswith(prefix)}
    return [node.pop(key) for key in "WRB"], {key: value.tolist() for key, value in node.items()}


def random_node(bias_blocks, *directions):
    rng = np.random.RandomState(2)
    shapes = {"W": (15, 3), "R": (15, 5), "B": (5 * bias_blocks,)}
    return {key: rng.uniform(-1, 1, directions + shapes[key]).astype("f") for key in shapes}


@pytest.mark.parametrize("reset_after", [False, True])
def test_reads_a_cell(reset_after, evaluate, tmp_path):
    node = random_node(3 + reset_after)
    np.savez(tmp_path / "a.npz", **node)
    gru = read(tmp_path / "a.npz", **UNUSUAL)
    x, h0, _ = sample(gru)
    attributes = {"activations": ["sigmoid", "relu"], "clip": 0.75, "hidden_size": 5}
    theirs = evaluate(
        "cell", x[0], h0[0], *node.values(), linear_before_reset=reset_after, **attributes
    )
    np.testing.assert_allclose(run(gru, x[:1], h0)[0][0], theirs, atol=1e-5)
    assert not gru.notes


def test_reads_a_sequence_in_two_directions(evaluate, tmp_path):
    node = random_node(4, 2)
    np.savez(tmp_path / "a.npz", **node)
    gru = read(tmp_path / "a.npz")
    x, h0, lengths = sample(gru)
    attributes = {"hidden_size": 5, "direction": "bidirectional", "linear_before_reset": True}
    inputs = [x.swapaxes(0, 1), np.stack(h0, 1), lengths, *node.values()]
    theirs = evaluate("sequence", *inputs, **attributes).transpose(2, 0, 1, 3).reshape(7, 6, -1)
    np.testing.assert_allclose(run(gru, x, h0, lengths)[0], theirs, atol=1e-5)
    assert "assumed sigmoid and tanh" in gru.notes[0]
    assert "clip" in gru.notes[1]


@pytest.mark.parametrize("reset_after", [False, True])
def test_writes_a_cell(reset_after, evaluate, tmp_path):
    gru = random_gru(reset_after=reset_after, **UNUSUAL)
    write(gru, tmp_path / "a.npz", format="openvino")
    weights, attributes = stored_node(tmp_path / "a.npz")
    assert attributes.pop("direction") == "forward"
    x, h0, _ = sample(gru)
    theirs = evaluate("cell", x[0], h0[0], *weights, **attributes)
    np.testing.assert_allclose(run(gru, x[:1], h0)[0][0], theirs, atol=1e-5)


@pytest.mark.parametrize("kind", [{"directions": 2}, {"backwards": True, "reset_after": False}])
def test_writes_a_stack_of_sequences(kind, evaluate, tmp_path):
    gru = random_gru(layers=2, **kind)
    write(gru, tmp_path / "a.npz", format="openvino")
    x, h0, lengths = sample(gru)
    rows = x.swapaxes(0, 1)
    for number, states in enumerate(np.split(np.stack(h0, 1), 2, axis=1), 1):
        weights, attributes = stored_node(tmp_path / "a.npz", f"layer_{number}_of_2/")
        rows = evaluate("sequence", rows, states, lengths, *weights, **attributes)
        rows = rows.transpose(0, 2, 1, 3).reshape(6, 7, -1)
    np.testing.assert_allclose(run(gru, x, h0, lengths)[0], rows.swapaxes(0, 1), atol=1e-5)


@pytest.mark.parametrize(
    "kind", [UNUSUAL, {"layers": 11, "directions": 2}, {"backwards": True, "reset_after": False}]
)
def test_round_trip(kind, tmp_path):
    gru = random_gru(**kind)
    write(gru, tmp_path / "a.npz", format="openvino", scope="encoder")
    again = read(tmp_path / "a.npz")
    assert_same_function(again, gru)
    assert (again.name, again.format, again.notes) == ("encoder", "openvino", ())


def test_sums_half_precision_biases_without_rounding(tmp_path):
    halves = Direction(*(array.astype(np.float16) for array in random_gru().layers[0][0]))
    gru = GRUWeights(((halves,),))
    assert "float32" in write(gru, tmp_path / "a.npz", format="openvino")[-1]
    assert_same_function(read(tmp_path / "a.npz"), gru)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"W": np.ones((10, 3)), "R": np.ones((10, 5))}, "have the shapes"),
        ({"B": np.ones(30)}, "have the shapes"),
        ({"B": None}, "has no B"),
        ({"linear_before_reset": False}, "contradicts"),
        ({"activations": ["elu", "tanh"]}, "must be two of"),
        ({"direction": "bidirectional"}, "does not fit"),
    ],
)
def test_refuses_other_arrays(change, message, tmp_path):
    node = {**random_node(4), **change}
    np.savez(tmp_path / "a.npz", **{key: node[key] for key in node if node[key] is not None})
    with pytest.raises(WeightsError, match=message):
        read(tmp_path / "a.npz")


def test_refuses_an_activation_that_openvino_lacks(tmp_path):
    gru = random_gru(activations=(Activation("hardsigmoid", 0.2, 0.5), Activation("tanh")))
    with pytest.raises(WeightsError, match="uses hardsigmoid"):
        write(gru, tmp_path / "a.npz", format="openvino")


def test_a_stack_with_a_missing_layer_is_an_error(tmp_path):
    np.savez(tmp_path / "a.npz", **{f"layer_1_of_2/{k}": v for k, v in random_node(3).items()})
    with pytest.raises(WeightsError, match="is missing"):
        read(tmp_path / "a.npz")
