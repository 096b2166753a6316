import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tfnpu import CudnnCompatibleGRUCell, weights
from tfnpu._src import compat
from tfnpu._src.weights.formats import tensorflow as checkpoints
from tfnpu._src.weights.options import Options
from tfnpu._src.weights.storage.checkpoints import write_variables
from tfnpu.weights import Activation, Direction, WeightsError

from .reference import random_gru, run

v1 = tf.compat.v1
TRAINED = Path(__file__).parents[2] / "data" / "trained_checkpoint"
X = np.random.RandomState(1).randn(7, 4, 3).astype(np.float32)
H0 = np.random.RandomState(2).randn(4, 4, 5).astype(np.float32)
LENGTHS = np.array([7, 0, 2, 5], np.int32)

needs_contrib = pytest.mark.skipif(not compat.TENSORFLOW_1, reason="needs TensorFlow 1.15")


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=0)


def cell(scope, depth=5, units=5, bias=0.0):
    """The variables of a GRUCell."""
    return {
        f"{scope}/gates/kernel": np.ones((depth + units, 2 * units), np.float32),
        f"{scope}/gates/bias": np.ones(2 * units, np.float32),
        f"{scope}/candidate/kernel": np.ones((depth + units, units), np.float32),
        f"{scope}/candidate/bias": np.full(units, bias, np.float32),
    }


def lstm(scope):
    return {f"{scope}/lstm_cell/kernel": np.ones((10, 20), np.float32)}


def layer(number, scope="rnn", **sizes):
    return cell(f"{scope}/multi_rnn_cell/cell_{number}/gru_cell", **sizes)


@pytest.fixture
def read(tmp_path):
    def write_and_read(*groups):
        variables = {name: array for group in groups for name, array in group.items()}
        write_variables(tmp_path / "model.ckpt", variables)
        return weights.read_all(tmp_path / "model.ckpt")

    return write_and_read


@pytest.fixture
def trained(tmp_path):
    return Path(shutil.copytree(TRAINED, tmp_path / "copy"))


def original_model(kind, layers, directions, backwards=False):
    """TensorFlow's own outputs and last states for X, H0 and LENGTHS."""
    make = {
        "cudnn": tf.contrib.cudnn_rnn.CudnnCompatibleGRUCell,
        "plain": tf.nn.rnn_cell.GRUCell,
        "block": tf.contrib.rnn.GRUBlockCell,
    }[kind]
    x, h0 = tf.constant(X), [tf.constant(h) for h in H0[: layers * directions]]
    common = {"sequence_length": LENGTHS, "time_major": True}
    fw, bw = ([make(5) for _ in range(layers)] for _ in range(2))
    if directions == 2 and layers > 1:
        y, *last = tf.contrib.rnn.stack_bidirectional_dynamic_rnn(
            fw, bw, x, h0[::2], h0[1::2], **common
        )
        return y, [state for pair in zip(*last) for state in pair]
    if directions == 2:
        y, last = tf.nn.bidirectional_dynamic_rnn(
            fw[0], bw[0], x, initial_state_fw=h0[0], initial_state_bw=h0[1], **common
        )
        return tf.concat(y, 2), last
    fw, bw = (tf.nn.rnn_cell.MultiRNNCell(c) if layers > 1 else c[0] for c in (fw, bw))
    h0 = tuple(h0) if layers > 1 else h0[0]
    if backwards:
        (_, y), (_, last) = tf.nn.bidirectional_dynamic_rnn(
            fw, bw, x, initial_state_fw=h0, initial_state_bw=h0, **common
        )
    else:
        y, last = tf.nn.dynamic_rnn(fw, x, initial_state=h0, **common)
    return y, tf.nest.flatten(last)


def assert_computes(gru, results):
    y, states = run(gru, X, H0, LENGTHS)
    close(y, results[0])
    close(states, results[1])


@needs_contrib
@pytest.mark.parametrize(
    "kind, layers, directions, backwards, shards",
    [
        ("cudnn", 1, 1, False, 2),
        ("cudnn", 2, 2, False, 1),
        ("plain", 2, 1, False, 2),
        ("plain", 2, 1, True, 1),
        ("block", 1, 2, False, 1),
    ],
)
def test_reads_what_tensorflow_saved(tmp_path, kind, layers, directions, backwards, shards):
    rng = np.random.RandomState(0)
    partitioner = tf.fixed_size_partitioner(shards) if shards > 1 else None
    with tf.Graph().as_default(), tf.Session() as session:
        with tf.variable_scope("any/scope", partitioner=partitioner):
            results = original_model(kind, layers, directions, backwards)
        variables = tf.trainable_variables()
        for optimizer in (tf.train.AdamOptimizer(), tf.train.MomentumOptimizer(0.1, 0.9)):
            optimizer.apply_gradients([(tf.ones_like(v), v) for v in variables[:6]])
        tf.train.ExponentialMovingAverage(0.9).apply(variables)
        session.run(tf.global_variables_initializer())
        for variable in variables:
            variable.load(rng.uniform(-0.6, 0.6, variable.shape), session)
        tf.train.Saver().save(session, str(tmp_path / "model"), 100, write_meta_graph=False)
        results = session.run(results)
    grus = weights.read_all(tmp_path)
    assert len(grus) == 1 + backwards
    assert_computes(grus[-1], results)
    assert ("activation" in str(grus[-1].notes)) == (kind == "plain")
    assert "left out" not in str(grus[-1].notes)


@needs_contrib
@pytest.mark.parametrize(
    "kind, layers, directions, backwards",
    [
        ("cudnn", 1, 1, False),
        ("cudnn", 2, 2, False),
        ("cudnn", 2, 1, True),
        ("plain", 2, 1, False),
        ("plain", 1, 2, False),
    ],
)
def test_tensorflow_restores_what_we_wrote(tmp_path, kind, layers, directions, backwards):
    gru = random_gru(3, 5, layers, directions, reset_after=kind == "cudnn", backwards=backwards)
    checkpoints.write(gru, tmp_path / "model.ckpt", Options(scope="my/model"))
    with tf.Graph().as_default(), tf.Session() as session:
        with tf.variable_scope("my/model"):
            results = original_model(kind, layers, directions, backwards)
        variables = tf.global_variables(".*/bw/" if backwards else None)
        tf.train.Saver(variables).restore(session, str(tmp_path / "model.ckpt"))
        assert_computes(gru, session.run(results))


@needs_contrib
@pytest.mark.parametrize("direction", ["unidirectional", "bidirectional"])
def test_the_names_that_cudnn_gru_saves(read, direction):
    # It cannot run without a GPU, but its Saver's graph can be built.
    with tf.Graph().as_default() as graph:
        tf.contrib.cudnn_rnn.CudnnGRU(2, 5, direction=direction)(tf.constant(X))
        tf.train.Saver()
        names = tf.get_static_value(graph.get_tensor_by_name("save/SaveV2/tensor_names:0"))
    variables = {}
    for name in map(bytes.decode, names):
        depth = 3 if "cell_0" in name else 10 if direction == "bidirectional" else 5
        rows = depth + 5 if "gates" in name else depth if "input" in name else 5
        columns = 10 if "gates" in name else 5
        variables[name] = np.ones((rows, columns) if "/kernel" in name else columns, np.float32)
    (gru,) = read(variables)
    assert (gru.units, gru.bidirectional, gru.notes) == ((5, 5), direction == "bidirectional", ())


@pytest.mark.parametrize(
    "source",
    ["", "checkpoint", "model.ckpt"]
    + [f"model.ckpt.{end}" for end in ("index", "meta", "data-00000-of-00001")],
)
def test_every_way_to_name_a_checkpoint(trained, source):
    (trained / "model.ckpt.meta").write_bytes(b"never read")
    (trained / "checkpoint").write_text('model_checkpoint_path: "/where/it/was/model.ckpt"\n')
    gru, recorded = weights.read(trained / source), np.load(trained / "recorded.npz")
    y, states = run(gru, recorded["X"], recorded["initial_h"], recorded["sequence_lens"])
    close(y, recorded["Y"])
    close(states, recorded["Y_h"])


@pytest.mark.parametrize("reset_after", [True, False])
@pytest.mark.parametrize("layers, directions, backwards", [(1, 1, 1), (2, 1, 0), (2, 2, 0)])
def test_round_trip(tmp_path, reset_after, layers, directions, backwards):
    gru = random_gru(3, 5, layers, directions, reset_after=reset_after, backwards=bool(backwards))
    weights.write(gru, tmp_path / "model.ckpt")
    assert_computes(weights.read(tmp_path / "model.ckpt"), run(gru, X, H0, LENGTHS))


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_keeps_the_dtype(tmp_path, dtype):
    direction = Direction(*(array.astype(dtype) for array in random_gru().layers[0][0]))
    gru = dataclasses.replace(random_gru(), layers=((direction,),))
    notes = checkpoints.write(gru, tmp_path / "model.ckpt", Options())
    assert {array.dtype.type for array in weights.read(tmp_path / "model.ckpt").layers[0][0]} == {
        dtype
    }
    assert bool(notes) == (dtype is np.float16)


def test_layers_are_in_numeric_order(read):
    (gru,) = read(*(layer(number, bias=number) for number in range(12)))
    assert [forward.input_bias[-1] for (forward,) in gru.layers] == list(range(12))
    assert "ResidualWrapper" in str(gru.notes)


@pytest.mark.parametrize("layers, directions", [(1, 1), (1, 2), (2, 1), (2, 2)])
def test_a_stack_known_only_by_its_scopes_gets_a_note(layers, directions, tmp_path):
    weights.write(random_gru(layers=layers, directions=directions), tmp_path / "model.ckpt")
    notes = weights.read(tmp_path / "model.ckpt").notes
    assert ("how layers are connected" in str(notes)) == (layers > 1)


@pytest.mark.parametrize(
    "groups",
    [
        [layer(0), layer(2)],
        [layer(1), layer(2)],
        [layer(0), layer(1), lstm("rnn/multi_rnn_cell/cell_2")],
        [layer(0), layer(1, depth=8)],
        [layer(0), layer(1), {"rnn/multi_rnn_cell/cell_0/projection": np.ones((5, 5))}],
    ],
    ids=["gap", "no bottom", "lstm", "widths", "wrapper with weights"],
)
def test_stacks_that_are_not_one_gru(read, groups):
    grus = read(*groups)
    assert [len(gru.layers) for gru in grus] == [1, 1]
    assert all("do not make one GRU" in str(gru.notes) for gru in grus)


def test_two_stacks_that_never_mix_are_two_grus(read):
    grus = read(*(layer(n, f"bidirectional_rnn/{side}") for side in ("fw", "bw") for n in (0, 1)))
    assert [(gru.units, gru.bidirectional, gru.backwards) for gru in grus] == [
        ((5, 5), False, False),
        ((5, 5), False, True),
    ]


def test_directions_pair_up_only_if_they_fit(read):
    (gru,) = read(cell("encoder/fw/a"), cell("encoder/bw/b"))
    assert gru.bidirectional and gru.name == "encoder" and "taken to mean" in str(gru.notes)
    grus = read(cell("encoder/fw/a"), cell("encoder/bw/b", units=4))
    assert [gru.backwards for gru in grus] == [False, True]


def test_says_when_a_cell_may_have_served_both_directions(read):
    (gru,) = read(cell("bidirectional_rnn/fw/gru_cell"))
    assert "both directions" in str(gru.notes)
    (gru,) = read(cell("bidirectional_rnn/fw/gru_cell"), lstm("bidirectional_rnn/bw"))
    assert "both directions" not in str(gru.notes)


def test_says_when_a_cell_has_more_variables(read):
    (gru,) = read(cell("gru_cell"), {"gru_cell/gates/LayerNorm/gamma": np.ones(10)})
    assert "LayerNorm" in str(gru.notes)


def test_finds_ascend_variables_beside_a_cell(read):
    names = ("weight_input", "weight_hidden", "bias_input", "bias_hidden")
    gru = random_gru()
    variables = {f"net/dynamicgruv2/{n}": array for n, array in zip(names, gru.layers[0][0])}
    _, found = read(cell("gru_cell"), variables)
    assert_computes(found, run(gru, X, H0, LENGTHS))


@pytest.mark.skipif(compat.TENSORFLOW_1, reason="needs eager execution")
def test_object_based_checkpoint_of_our_cell(tmp_path):
    ours = CudnnCompatibleGRUCell(5)
    ours(tf.constant(X[0]), tf.constant(H0[0]))
    rng = np.random.RandomState(0)
    ours.set_weights([rng.uniform(-0.6, 0.6, array.shape) for array in ours.get_weights()])
    gru = weights.read(tf.train.Checkpoint(cell=ours).save(str(tmp_path / "ckpt")))
    close(run(gru, X[:1], H0)[0][0], ours(tf.constant(X[0]), tf.constant(H0[0]))[0])


@pytest.mark.parametrize(
    "variables, cause",
    [
        (lstm("rnn"), "LSTM"),
        (dict(list(cell("gru_cell").items())[:3]), "missing"),
        ({name: array[None] for name, array in cell("conv_gru").items()}, "other shapes"),
        ({name: array.astype(np.int8) for name, array in cell("gru_cell").items()}, "int8"),
        ({"cudnn_gru/opaque_kernel": np.ones(150)}, "flat buffer"),
        ({"dense/kernel": np.ones((2, 3))}, "dense/kernel"),
    ],
)
def test_says_what_it_holds_instead(read, variables, cause):
    with pytest.raises(WeightsError, match=cause):
        read(variables)


@pytest.mark.parametrize("ending", [".index", ".data-00000-of-00001"])
@pytest.mark.parametrize("kept", [None, 0, 0.02, 0.6])
def test_missing_and_cut_off_files(trained, ending, kept):
    file = trained / f"model.ckpt{ending}"
    if kept is None:
        file.unlink()
    else:
        file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    with pytest.raises(WeightsError, match="is missing" if kept is None else "cut off"):
        weights.read(trained / "model.ckpt")


def test_names_the_missing_shard(trained):
    (trained / "model.ckpt.data-00000-of-00001").rename(trained / "model.ckpt.data-00000-of-00002")
    with pytest.raises(WeightsError, match="data-00001-of-00002' is missing"):
        weights.read(trained / "model.ckpt")


def test_brackets_in_the_path_are_not_taken_for_damage(trained):
    trained.rename(trained.with_name("run[1]"))
    with pytest.raises(WeightsError, match="brackets"):
        weights.read(trained.with_name("run[1]") / "model.ckpt")


def test_checks_sizes_before_reading(trained):
    (trained / "model.ckpt.data-00000-of-00001").write_bytes(b"short")
    with pytest.raises(WeightsError, match="too small to hold"):
        weights.read(trained / "model.ckpt")


@pytest.mark.parametrize("variant", [{"clip": 1.0}, {"activations": (Activation("relu"),) * 2}])
def test_refuses_what_a_cell_cannot_hold(tmp_path, variant):
    with pytest.raises(WeightsError, match=r"only sigmoid|no clip"):
        weights.write(random_gru(**variant), tmp_path / "model.ckpt")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("units", [5, 4])
def test_a_top_cell_that_could_be_repeated_gets_a_note(read, units):
    # MultiRNNCell([first] + [other] * 3) saves just what MultiRNNCell([first, other]) does.
    (gru,) = read(layer(0, depth=3), layer(1, units=units))
    assert ("repeats one cell" in str(gru.notes)) == (units == 5)
