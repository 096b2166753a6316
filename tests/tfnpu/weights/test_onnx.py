import dataclasses
from pathlib import Path

import numpy as np
import pytest

from tfnpu import weights
from tfnpu._src.commands import cli
from tfnpu.weights import Activation, Direction, WeightsError

from .reference import random_gru, run

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
node = onnx.helper.make_node

TRAINED = Path(__file__).parents[2] / "data" / "trained_checkpoint"
X = np.random.RandomState(1).randn(7, 4, 3).astype(np.float32)
H0 = np.random.RandomState(2).randn(4, 4, 5).astype(np.float32)
LENGTHS = np.array([7, 0, 2, 5], np.int32)
HARD, LEAKY = Activation("hardsigmoid", 1 / 6, 0.5), Activation("leakyrelu", 0.3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def close(actual, expected, atol=1e-5):
    np.testing.assert_allclose(actual, expected, atol=atol, rtol=0)


def execute(path, **inputs):
    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    return session.run(None, inputs)


def gru_node(name, x="X", depth=3, directions=1, more_inputs=(), **attributes):
    """A GRU node of 5 units with the output `name`, after the Constant nodes of its weights."""
    rng = np.random.RandomState(list(name.encode()))
    shapes = {"W": (15, depth), "R": (15, 5), "B": (30,)}
    constants = [
        constant(name + key, rng.uniform(-0.6, 0.6, (directions, *shape)).astype(np.float32))
        for key, shape in shapes.items()
    ]
    attributes.setdefault("direction", "bidirectional" if directions == 2 else "forward")
    inputs = [x, *(name + key for key in shapes), *more_inputs]
    return [*constants, node("GRU", inputs, [name, f"{name}_h"], name, hidden_size=5, **attributes)]


def constant(name, value):
    return node("Constant", [], [name], value=onnx.numpy_helper.from_array(np.asarray(value)))


def save(path, nodes, shape=("T", "N", 3)):
    helper = onnx.helper
    x = helper.make_tensor_value_info("X", onnx.TensorProto.FLOAT, shape)
    y = helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "test", [x], [y])
    onnx.save(
        helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 14)]), path
    )
    return path


def joined(y):
    return y.transpose(0, 2, 1, 3).reshape(7, 4, -1)


@pytest.mark.parametrize("step", [1, -1])
def test_inputs_that_the_model_reverses_get_a_note(step, path):
    bounds = {"start": -99 * step, "end": 99 * step, "axis": 0, "step": step}
    nodes = [constant(name, np.array([value], np.int64)) for name, value in bounds.items()]
    nodes += [node("Slice", ["X", *bounds], ["sliced"]), *gru_node("gru", "sliced")]
    gru = weights.read(save(path, nodes))
    close(run(gru, X[::step])[0], joined(execute(path, X=X)[0]))
    assert ("reverses" in str(gru.notes)) == (step < 0)


def test_a_checkpoint_trained_in_tensorflow_1_gives_its_outputs_in_onnx_runtime(path):
    assert cli.main(["convert", str(TRAINED / "model.ckpt"), str(path)]) == 0
    recorded = np.load(TRAINED / "recorded.npz")
    y, last = execute(path, **{key: recorded[key] for key in ("X", "sequence_lens", "initial_h")})
    close(y, recorded["Y"])
    close(last, recorded["Y_h"])


@pytest.mark.parametrize("layers, directions", [(1, 1), (2, 1), (2, 2)])
@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"reset_after": False},
        {"clip": 0.7, "activations": (HARD, LEAKY)},
        {"reset_after": False, "clip": 0.4, "activations": (Activation("sigmoid"), LEAKY)},
        {"backwards": True},
    ],
)
def test_what_we_write_runs_and_reads_back(path, layers, directions, variant):
    variant = {} if directions == 2 and "backwards" in variant else variant
    gru = random_gru(3, 5, layers, directions, **variant)
    weights.write(gru, path)
    onnx.checker.check_model(path, full_check=True)
    h0 = H0[: layers * directions]
    for inputs, expected in [
        ({"X": X[:5, :2]}, run(gru, X[:5, :2])),
        ({"X": X, "initial_h": h0, "sequence_lens": LENGTHS}, run(gru, X, h0, LENGTHS)),
    ]:
        y, last = execute(path, **inputs)
        close(y, expected[0])
        close(last, expected[1])
    again = weights.read(path)
    np.testing.assert_equal(again.layers, gru.layers)
    for field in ("reset_after", "activations", "clip", "backwards", "notes"):
        assert getattr(again, field) == getattr(gru, field)


@pytest.mark.parametrize("lengths", [[0, 0, 0, 0], [9, -1, 7, 3]])
def test_lengths_at_and_past_the_ends(path, lengths):
    gru = random_gru(layers=2, directions=2)
    weights.write(gru, path)
    results = execute(path, X=X, initial_h=H0, sequence_lens=np.array(lengths, np.int32))
    for actual, expected in zip(results, run(gru, X, H0, lengths)):
        close(actual, expected)


def test_layers_of_different_widths_have_a_state_each(path):
    gru = dataclasses.replace(random_gru(), layers=random_gru().layers + random_gru(5, 2).layers)
    weights.write(gru, path)
    h0 = [H0[0], H0[1, :, :2]]
    y, *last = execute(
        path, X=X, sequence_lens=LENGTHS, initial_h_0=h0[0][None], initial_h_1=h0[1][None]
    )
    expected, states = run(gru, X, h0, LENGTHS)
    for actual, wanted in zip([y, last[0][0], last[1][0]], [expected, *states]):
        close(actual, wanted)
    assert weights.read(path).units == (5, 2)


def test_dtypes(path):
    def cast(change):
        direction = Direction(*map(change, random_gru().layers[0][0]))
        return dataclasses.replace(random_gru(), layers=((direction,),))

    with pytest.raises(WeightsError, match="float64"):
        weights.write(cast(lambda array: array.astype(np.float64) / 3), path)
    half = cast(lambda array: array.astype(np.float16))
    weights.write(half, path)
    close(execute(path, X=X.astype(np.float16))[0], run(half, X)[0], atol=3e-3)


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"direction": "reverse", "linear_before_reset": 1, "clip": 0.5},
        {"activations": ["Sigmoid", "LeakyRelu"], "activation_alpha": [0.3]},
        {"activations": ["HardSigmoid", "leakyrelu"]},
        {"activations": ["HardSigmoid", "Softsign"] * 2, "directions": 2},
    ],
)
def test_reads_what_onnx_runtime_runs(path, attributes):
    save(path, gru_node("a", **attributes))
    close(run(weights.read(path), X)[0], joined(execute(path, X=X)[0]))


@pytest.mark.parametrize(
    "activation",
    [
        Activation("affine", 0.3, 0.1),
        Activation("elu", 0.5),
        Activation("scaledtanh", 0.7, 1.2),
        Activation("thresholdedrelu", 0.1),
        Activation("softplus"),
    ],
)
def test_rare_activations_survive(path, activation):
    weights.write(random_gru(directions=2, activations=(HARD, activation)), path)
    assert weights.read(path).activations == (HARD, activation)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "options, folded", [({"bidirectional": True}, True), ({}, False), ({"bias": False}, True)]
)
def test_exports_of_pytorch(path, options, folded):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    model, x = torch.nn.GRU(3, 5, 2, **options), torch.from_numpy(X)
    torch.onnx.export(model, (x,), str(path), dynamo=False, do_constant_folding=folded)
    gru = weights.read(path)
    assert gru.notes == ()
    for actual, expected in zip(run(gru, X), model(x)):
        close(actual, expected.detach().numpy())


def between(*steps):
    """Nodes from the value "a" to "between". A step is an op, and perhaps its shape or perm."""
    nodes, value = [], "a"
    for number, (op, *arguments) in enumerate(steps):
        if op == "Reshape":
            nodes.append(constant(f"shape{number}", arguments[0]))
            nodes.append(node(op, [value, f"shape{number}"], [f"v{number}"]))
        else:
            nodes.append(
                node(op, [value], [f"v{number}"], perm=arguments[0] if arguments else None)
            )
        value = f"v{number}"
    return [*nodes, node("Identity", [value], ["between"])]


JOIN = [("Transpose", [0, 2, 1, 3]), ("Reshape", [0, 0, -1])]


@pytest.mark.parametrize(
    "steps, upper, count",
    [
        (JOIN, {}, 1),
        ([JOIN[0], ("Reshape", [7, 4, 10])], {}, 1),
        ([("Reshape", [7, 4, 10])], {}, 2),
        ([("Transpose", [0, 2, 3, 1]), JOIN[1]], {}, 2),
        ([("Transpose", [2, 0, 1, 3]), JOIN[1]], {}, 2),
        ([*JOIN, ("Relu",)], {}, 2),
        (JOIN, {"linear_before_reset": 1}, 2),
        (JOIN, {"more_inputs": ["lengths"]}, 2),
        (JOIN, {"more_inputs": ["", "a_h"]}, 2),
    ],
)
def test_nodes_are_stacked_only_on_proof(path, steps, upper, count):
    nodes = [constant("lengths", LENGTHS), *gru_node("a", directions=2), *between(*steps)]
    grus = weights.read_all(save(path, nodes + gru_node("b", "between", 10, 2, **upper), X.shape))
    assert len(grus) == count
    if count == 1:
        close(run(grus[0], X)[0], joined(execute(path, X=X)[0]))


def test_a_layer_that_two_others_read_stays_apart(path):
    nodes = (
        gru_node("a") + between(*JOIN) + gru_node("b", "between", 5) + gru_node("c", "between", 5)
    )
    assert [gru.name for gru in weights.read_all(save(path, nodes))] == ["a", "b", "c"]


def test_notes_a_stored_initial_state(path):
    save(path, [constant("h", H0[:1]), *gru_node("a", more_inputs=["", "h"])])
    assert "initial state" in str(weights.read(path).notes)


def chain(states, more=()):
    """The GRU nodes a, b and c, each on the one before. `states` names their initial states."""
    nodes, x = [constant("axis", [1])], "X"
    for name in "abc":
        nodes += more if name == "c" else []
        depth = 3 if name == "a" else 5
        nodes += gru_node(name, x, depth, more_inputs=["", states.get(name, "")])
        x = f"{name}_y"
        nodes.append(node("Squeeze", [name, "axis"], [x]))
    return nodes


def branch(value):
    """The body of an If, which reads `value` from the graph around it."""
    output = onnx.helper.make_tensor_value_info("inner", onnx.TensorProto.FLOAT, None)
    return onnx.helper.make_graph([node("Tanh", [value], ["inner"])], "branch", [], [output])


STATES_FROM_A = {
    "copied": ([node("Identity", ["a_h"], ["h"])], lambda state: state),
    "computed": ([node("Tanh", ["a_h"], ["h"])], np.tanh),
    "joined to zeros": (
        [
            constant("zeros", np.zeros((1, 4, 0), np.float32)),
            node("Concat", ["zeros", "a_h"], ["h"], axis=2),
        ],
        lambda state: state,
    ),
    "in a branch": (
        [
            constant("yes", True),
            node("If", ["yes"], ["h"], then_branch=branch("a_h"), else_branch=branch("a_h")),
        ],
        np.tanh,
    ),
}


@pytest.mark.parametrize("kind", STATES_FROM_A)
def test_a_state_that_comes_from_any_node_below_ends_the_stack(path, kind):
    nodes, function = STATES_FROM_A[kind]
    lower, upper = weights.read_all(save(path, chain({"c": "h"}, nodes)))
    y, states = run(lower, X)
    close(run(upper, y, [function(states[0])])[0], execute(path, X=X)[0])
    assert lower.notes == ()
    assert "'c' takes its initial state" in upper.notes[0]


@pytest.mark.parametrize("fill", [0.0, 0.5])
def test_a_state_that_only_takes_its_shape_from_below_is_a_constant(path, fill):
    value = onnx.numpy_helper.from_array(np.array([fill], np.float32))
    nodes = [
        node("Shape", ["b_h"], ["size"]),
        node("ConstantOfShape", ["size"], ["h"], value=value),
    ]
    gru = weights.read(save(path, chain({"c": "h"}, nodes)))
    starts = [np.full((4, 5), each) for each in (0, 0, fill)]
    close(run(gru, X, starts)[0], execute(path, X=X)[0])
    assert ["'c' that is not zero" in note for note in gru.notes] == [True] * bool(fill)


def test_a_sequence_that_a_residual_connection_reads_ends_the_stack(path):
    save(path, [*chain({}), node("Add", ["b_y", "c_y"], ["sum"])])
    lower, upper = weights.read_all(path)
    y = run(lower, X)[0]
    close(y + run(upper, y)[0], execute(path, X=X)[0])


DOUBLINGS = [node("Concat", [f"d{n}"] * 2, [f"d{n + 1}"], axis=0) for n in range(50)]


@pytest.mark.parametrize(
    "nodes, cause",
    [
        ([node("Relu", ["X"], ["y"])], "Relu"),
        (gru_node("a")[1:], "an input of the model"),
        (gru_node("a", clip=0.0), "clip=0"),
        (gru_node("a", direction="bidirectional"), "W .1, 15, 3"),
        (gru_node("a", activations=["Sigmoid", "Gelu"]), "gelu"),
        (gru_node("a", activations=["Sigmoid", "ThresholdedRelu"]), "without its alpha"),
        (gru_node("a", directions=2, activations=["Sigmoid"] * 3 + ["Tanh"]), "each direction"),
        ([node("Identity", ["aW"], ["aW"]), *gru_node("a")[1:]], "damaged"),
        ([constant("d0", X), *DOUBLINGS, node("GRU", ["X", "d50", "d50"], ["y"])], "far larger"),
    ],
)
def test_refusals_name_the_cause(path, nodes, cause):
    with pytest.raises(WeightsError, match=cause):
        weights.read(save(path, nodes))


def test_every_cut_is_noticed(path):
    whole = save(path, gru_node("a")).read_bytes()
    for size in [*range(0, len(whole), 50), *range(len(whole) - 10, len(whole))]:
        path.write_bytes(whole[:size])
        with pytest.raises(WeightsError, match=r"cut off|empty"):
            weights.read(path)


def test_a_tensor_that_claims_terabytes(path):
    nodes = gru_node("a")
    nodes[0].attribute[0].t.dims[2] = 10**12
    with pytest.raises(WeightsError, match="damaged"):
        weights.read(save(path, nodes))


def test_external_data(path, tmp_path):
    gru = random_gru(units=16)
    weights.write(gru, path)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="data")
    np.testing.assert_equal(weights.read(path).layers, gru.layers)

    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            entry.value = "../data" if entry.key == "location" else entry.value
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / path.name).write_bytes(model.SerializeToString())
    with pytest.raises(WeightsError, match="outside its own folder"):
        weights.read(tmp_path / "inner" / path.name)

    (tmp_path / "data").write_bytes(b"short")
    with pytest.raises(WeightsError, match="missing or cut off"):
        weights.read(path)


def test_a_quantized_lstm_is_refused_as_that(path):
    save(path, [node("DynamicQuantizeLSTM", ["X"], ["Y"], domain="com.microsoft")])
    with pytest.raises(WeightsError, match="LSTM is quantized"):
        weights.read(path)
