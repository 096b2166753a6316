"""TensorFlow 1's cells from checkpoints, SavedModels and frozen graphs, against TensorFlow."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfnpu
from tfnpu import weights
from tfnpu._src import compat
from tfnpu._src.weights.storage.checkpoints import write_variables
from tfnpu.weights import WeightsError

from ..harness import needs_tf1_cells
from .keras_models import keras
from .reference import random_gru, random_lstm, random_rnn, run
from .samples import assert_same_function

v1 = tf.compat.v1
TRAINED = Path(__file__).parents[2] / "data" / "trained_lstm"
X = np.random.RandomState(1).randn(7, 4, 3).astype(np.float32)
LENGTHS = np.array([7, 1, 2, 5], np.int32)

needs_contrib = pytest.mark.skipif(not compat.TENSORFLOW_1, reason="needs TensorFlow 1.15")


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=0)


def stock():
    return v1.nn.rnn_cell


def dynamic(cell):
    return v1.nn.dynamic_rnn(cell, tf.constant(X), LENGTHS, dtype=tf.float32, time_major=True)[0]


def static(cell):
    steps = tf.unstack(tf.constant(X))
    return tf.stack(v1.nn.static_rnn(cell, steps, dtype=tf.float32, sequence_length=LENGTHS)[0])


def unrolled(cell):
    return tf.stack(v1.nn.static_rnn(cell, tf.unstack(tf.constant(X)), dtype=tf.float32)[0])


def graph_notes(rnn):
    return [note for note in rnn.notes if "The graph" in note]


def saved(folder, build, gradients=False):
    """Save the model as m.ckpt and frozen.pb, and return its outputs."""
    rng = np.random.RandomState(0)
    with tf.Graph().as_default() as graph, v1.Session() as session:
        y = tf.identity(build(), "y")
        if gradients:
            tf.gradients(y, v1.trainable_variables())
        values = [rng.uniform(-0.7, 0.7, each.shape).astype("f4") for each in v1.global_variables()]
        session.run([each.assign(value) for each, value in zip(v1.global_variables(), values)])
        v1.train.Saver().save(session, str(folder / "m.ckpt"))
        if compat.TENSORFLOW_1:
            frozen = v1.graph_util.convert_variables_to_constants(
                session, graph.as_graph_def(), ["y"]
            )
            (folder / "frozen.pb").write_bytes(frozen.SerializeToString())
        return session.run(y)


EXTENDED = {"use_peepholes": True, "num_proj": 2, "cell_clip": 0.4, "proj_clip": 0.1}
CELLS = {
    "basic": lambda: stock().BasicLSTMCell(5, forget_bias=0.7, activation=tf.nn.relu),
    "extended": lambda: stock().LSTMCell(5, forget_bias=0.0, **EXTENDED),
    "renamed": lambda: stock().LSTMCell(5, name="memory", state_is_tuple=False),
    "gru": lambda: stock().GRUCell(5, activation=tf.nn.leaky_relu),
    "ours": lambda: tfnpu.CudnnCompatibleGRUCell(5),
    "rnn": lambda: stock().BasicRNNCell(4, activation=tf.nn.softsign, name="plain"),
}


@needs_tf1_cells
@pytest.mark.default_on("tf115", "tf26")
@pytest.mark.parametrize(
    ("name", "loop"), [*((name, dynamic) for name in CELLS), ("extended", static)]
)
def test_the_graph_gives_the_settings(name, loop, tmp_path):
    y = saved(tmp_path, lambda: loop(CELLS[name]()), gradients=name == "basic")
    for source in ["m.ckpt", "frozen.pb"][: 1 + compat.TENSORFLOW_1]:
        rnn = weights.read(tmp_path / source)
        close(run(rnn, X, lengths=LENGTHS)[0], y)
        assert not rnn.notes


@needs_contrib
@pytest.mark.parametrize("name", ["block", "fused", "cudnn", "partitioned"])
def test_contribs_cells_and_partitioned_variables(name, tmp_path):
    rnn, options = tf.contrib.rnn, {"forget_bias": 0.6, "cell_clip": 0.3, "use_peephole": True}

    def build():
        if name == "fused":
            cell = rnn.LSTMBlockFusedCell(5, **options)
            return cell(tf.constant(X), dtype=tf.float32, sequence_length=LENGTHS)[0]
        if name == "partitioned":
            with v1.variable_scope("model", partitioner=tf.fixed_size_partitioner(2)):
                return dynamic(stock().LSTMCell(5, forget_bias=0.6))
        cudnn = tf.contrib.cudnn_rnn.CudnnCompatibleLSTMCell
        return dynamic(rnn.LSTMBlockCell(5, **options) if name == "block" else cudnn(5))

    y = saved(tmp_path, build)
    if name == "cudnn":  # Its scope is enough.
        (tmp_path / "m.ckpt.meta").unlink()
    lstm = weights.read(tmp_path / "m.ckpt")
    close(run(lstm, X, lengths=LENGTHS)[0], y)
    assert not lstm.notes


@needs_tf1_cells
@pytest.mark.default_on("tf115")
def test_without_the_graph_settings_are_stated_or_assumed(tmp_path):
    y, path = saved(tmp_path, lambda: dynamic(CELLS["extended"]())), tmp_path / "m.ckpt"
    with pytest.raises(WeightsError, match="settles forget_bias"):
        weights.read(path, forget_bias=1)
    (tmp_path / "m.ckpt.meta").unlink()
    assumed = weights.read(path)
    assert assumed.forget_bias == 1
    assert all(word in str(assumed.notes) for word in ("forget_bias", "clips", "activation"))
    stated = weights.read(
        path, forget_bias=0, cell_clip=0.4, projection_clip=0.1, activation="tanh"
    )
    close(run(stated, X, lengths=LENGTHS)[0], y)
    assert not stated.notes


def own_cell(name):
    class Swapped(stock().GRUCell):
        def call(self, inputs, state):
            logits = tf.concat([inputs, state], 1) @ self._gate_kernel + self._gate_bias
            update, reset = tf.split(tf.sigmoid(logits), 2, 1)
            rows = tf.concat([inputs, reset * state], 1)
            new = tf.tanh(rows @ self._candidate_kernel + self._candidate_bias)
            return (update * state + (1 - update) * new,) * 2

    return Swapped(5, name=name)


@needs_tf1_cells
@pytest.mark.default_on("tf115")
@pytest.mark.parametrize("scope", ["swapped", "gru_cell"])
def test_a_cell_of_ones_own_is_never_taken_for_a_stock_one_in_silence(scope, tmp_path):
    saved(tmp_path, lambda: dynamic(own_cell(scope)))
    if scope == "gru_cell":
        assert "does not compute a stock GRU" in weights.read(tmp_path / "m.ckpt").notes[0]
        return
    with pytest.raises(WeightsError, match="computes something else"):
        weights.read(tmp_path / "m.ckpt")
    (tmp_path / "m.ckpt.meta").unlink()
    assert "project's own" in weights.read(tmp_path / "m.ckpt").notes[0]


@needs_tf1_cells
@pytest.mark.default_on("tf115")
def test_a_state_that_is_changed_between_steps_gets_a_note(tmp_path):
    saved(tmp_path, lambda: dynamic(stock().DropoutWrapper(CELLS["basic"](), state_keep_prob=0.5)))
    assert "between steps" in weights.read(tmp_path / "m.ckpt").notes[0]


def wrapped(call, cell):
    class Wrapper(stock().RNNCell):
        state_size, output_size = cell.state_size, cell.output_size

        def __call__(self, inputs, state):
            return call(cell, inputs, state)

    return dynamic(Wrapper())


def halved_state(cell, inputs, state):
    outputs, (c, h) = cell(inputs, state)
    return outputs, stock().LSTMStateTuple(c / 2, h)


def with_dropout():
    cells = [stock().DropoutWrapper(stock().LSTMCell(units), 0.5, 0.5) for units in (5, 2)]
    return dynamic(stock().MultiRNNCell(cells))


def backwards_fused():
    cell = tf.contrib.rnn.TimeReversedFusedRNN(tf.contrib.rnn.LSTMBlockFusedCell(5))
    return cell(tf.constant(X), dtype=tf.float32)[0]


SURROUNDED = {
    "cell's inputs": lambda: wrapped(lambda cell, x, s: cell(2 * x, s), stock().LSTMCell(5)),
    "cell's outputs": lambda: dynamic(stock().ResidualWrapper(stock().GRUCell(3))),
    "more than once": lambda: wrapped(lambda c, x, s: c(x, c(x, s)[1]), stock().LSTMCell(5)),
    "between steps": lambda: wrapped(halved_state, tf.contrib.rnn.LSTMBlockCell(5)),
    "reverses": backwards_fused,
    None: with_dropout,
}


@needs_contrib
@pytest.mark.parametrize("words", SURROUNDED)
def test_what_the_graph_does_around_a_stock_cell_gets_a_note(words, tmp_path):
    saved(tmp_path, SURROUNDED[words], gradients=words is None)
    notes = graph_notes(weights.read(tmp_path / "m.ckpt"))
    assert [words in note for note in notes] == [True] * bool(words)


@needs_tf1_cells
@pytest.mark.default_on("tf115", "tf26")
@pytest.mark.parametrize("loop", [dynamic, static, unrolled])
@pytest.mark.parametrize("state_is_tuple", [True, False])
def test_a_cell_that_is_several_layers_gets_a_note_whose_advice_works(
    loop, state_is_tuple, tmp_path
):
    def build():
        cell = stock().BasicLSTMCell(3, state_is_tuple=state_is_tuple)
        return loop(stock().MultiRNNCell([cell] * 2, state_is_tuple))

    y = saved(tmp_path, build)
    once = weights.read(tmp_path / "m.ckpt")
    assert ["several layers" in note for note in graph_notes(once)] == [True]
    twice = weights.read(tmp_path / "m.ckpt", [once.name] * 2)
    close(run(twice, X, lengths=None if loop is unrolled else LENGTHS)[0], y)


@needs_tf1_cells
@pytest.mark.default_on("tf115")
@pytest.mark.parametrize("loop", [dynamic, unrolled])
@pytest.mark.parametrize("layers", [(0, 1, 0), (0, 1, 1), (0, 1)])
def test_a_repeated_cell_is_seen_through_dropout_and_other_layers(loop, layers, tmp_path):
    def build():
        cells = [stock().DropoutWrapper(stock().GRUCell(3), 0.5, 0.5) for _ in range(2)]
        return loop(stock().MultiRNNCell([cells[number] for number in layers]))

    saved(tmp_path, build)
    notes = graph_notes(weights.read(tmp_path / "m.ckpt"))
    assert ["several layers" in note for note in notes] == [True] * (len(layers) - 2)


@needs_tf1_cells
@pytest.mark.default_on("tf115")
def test_a_decoder_that_reads_its_last_output_is_no_stack(tmp_path):
    def build():
        cell, output = stock().LSTMCell(3), tf.constant(X[0])
        state = cell.zero_state(4, tf.float32)
        for _ in range(5):
            output, state = cell(output, state)
        return output

    saved(tmp_path, build)
    assert not graph_notes(weights.read(tmp_path / "m.ckpt"))


@needs_tf1_cells
@pytest.mark.default_on("tf115", "tf26")
def test_a_cell_that_runs_both_ways_gets_a_note_whose_advice_works(tmp_path):
    def build():
        cell = stock().BasicLSTMCell(5)
        options = {"dtype": tf.float32, "time_major": True}
        halves, _ = v1.nn.bidirectional_dynamic_rnn(cell, cell, tf.constant(X), LENGTHS, **options)
        return tf.concat(halves, 2)

    y = saved(tmp_path, build)
    rnn = weights.read(tmp_path / "m.ckpt")
    assert ["forward half" in note for note in graph_notes(rnn)] == [True]
    close(run(rnn, X, lengths=LENGTHS)[0], y[..., :5])
    close(run(weights.stack([(rnn, rnn)]), X, lengths=LENGTHS)[0], y)


@needs_contrib
def test_dense_layers_and_folded_constants_do_not_hide_a_cell(tmp_path):
    from tensorflow.tools.graph_transforms import TransformGraph

    def build():
        y = v1.nn.dynamic_rnn(stock().LSTMCell(9, forget_bias=0.3), tf.constant(X), dtype="float32")
        for name in "rnn/logits", "lstm_head":
            v1.layers.dense(y[0], 4, name=name)
        return y[0]

    y = saved(tmp_path, build).swapaxes(0, 1)
    frozen = v1.GraphDef.FromString((tmp_path / "frozen.pb").read_bytes())
    for name, transform in (
        ("folded", "fold_constants"),
        ("small", "quantize_weights(minimum_size=9)"),
    ):
        graph = TransformGraph(frozen, [], ["y"], [transform])
        (tmp_path / f"{name}.pb").write_bytes(graph.SerializeToString())
    for source in "m.ckpt", "folded.pb":
        close(run(weights.read(tmp_path / source), X.swapaxes(0, 1))[0], y)
    with pytest.raises(WeightsError, match="are quantized"):
        weights.read(tmp_path / "small.pb")


@needs_tf1_cells
@pytest.mark.default_on("tf115")
@pytest.mark.parametrize(
    ("rnn", "options", "make"),
    [
        (random_lstm(), {}, lambda: stock().LSTMCell(5)),
        (
            random_lstm(),
            {"cell": "BasicLSTMCell", "forget_bias": 0.5},
            lambda: stock().BasicLSTMCell(5, 0.5),
        ),
        (
            random_lstm(peepholes=True, projection=2, cell_clip=0.4, projection_clip=0.1),
            {},
            lambda: stock().LSTMCell(5, **EXTENDED),
        ),
        (random_rnn(), {}, lambda: stock().BasicRNNCell(5)),
    ],
)
def test_a_default_saver_restores_what_is_written(rnn, options, make, tmp_path):
    notes = weights.write(rnn, tmp_path / "m.ckpt", **options)
    with tf.Graph().as_default(), v1.Session() as session:
        cell = make()
        y = dynamic(cell)
        v1.train.Saver().restore(session, str(tmp_path / "m.ckpt"))
        close(session.run(y), run(rnn, X, lengths=LENGTHS)[0])
    assert type(cell).__name__ in notes[0]


RENAMED = {
    "1.0": {"kernel": "weights", "bias": "biases"},
    "0.12": {
        "bidirectional_rnn/fw": "BiRNN/FW",
        "bidirectional_rnn/bw": "BiRNN/BW",
        "multi_rnn_cell/cell_": "MultiRNNCell/Cell",
        "gru_cell/gates": "GRUCell/Gates",
        "gru_cell/candidate": "GRUCell/Candidate",
        "lstm_cell": "BasicLSTMCell",
        "basic_rnn_cell": "BasicRNNCell",
        "kernel": "Linear/Matrix",
        "bias": "Linear/Bias",
    },
}


def renamed(rnn, folder, names):
    weights.write(rnn, folder / "new.ckpt")
    reader, variables = tf.train.load_checkpoint(str(folder / "new.ckpt")), {}
    for key in reader.get_variable_to_shape_map():
        name = key
        for new, old in names.items():
            name = name.replace(new, old)
        variables[name] = reader.get_tensor(key)
    return variables


@pytest.mark.parametrize("release", RENAMED)
@pytest.mark.parametrize(
    "rnn",
    [random_gru(layers=2, reset_after=False), random_lstm(directions=2), random_rnn(layers=2)],
)
def test_old_names_in_a_one_file_checkpoint(rnn, release, tmp_path):
    variables, path = renamed(rnn, tmp_path, RENAMED[release]), str(tmp_path / "old.ckpt")
    with tf.Graph().as_default(), v1.Session() as session:
        arrays = list(variables.values())
        session.run(tf.raw_ops.Save(filename=path, tensor_names=list(variables), data=arrays))
    assert_same_function(weights.read(path), rnn)


@pytest.mark.parametrize(
    ("rnn", "names", "cell"),
    [
        (random_gru(reset_after=False), {"gru_cell": "tgcn", **RENAMED["1.0"]}, "GRUCell"),
        (random_lstm(), {"lstm_cell": "memory"}, "LSTMCell"),
        (random_rnn(units=4), {"basic_rnn_cell": "mine"}, "BasicRNNCell"),
    ],
)
def test_another_scope_needs_the_callers_word(rnn, names, cell, tmp_path):
    dense = {"head/kernel": np.ones((9, 8), "f4"), "head/bias": np.ones(8, "f4")}
    write_variables(tmp_path / "m.ckpt", {**renamed(rnn, tmp_path, names), **dense})
    with pytest.raises(WeightsError, match="project's own"):
        weights.read(tmp_path / "m.ckpt")
    assert_same_function(weights.read(tmp_path / "m.ckpt", cell=cell), rnn)


@pytest.mark.usefixtures("own_graph")
@pytest.mark.parametrize("source", ["model.ckpt", "frozen.pb", "saved_model"])
def test_a_stack_trained_on_1_15_gives_its_outputs_elsewhere(source, tmp_path):
    recorded, lstm = np.load(TRAINED / "recorded.npz"), weights.read(TRAINED / source)
    x, y = recorded["x"], recorded["y"]
    assert (lstm.units, lstm.forget_bias) == ((5, 5), 0.7)
    model = keras.Sequential([keras.Input((None, 3)), *tfnpu.layers.from_weights(lstm)])
    close(model.predict_on_batch(x.swapaxes(0, 1)), y.swapaxes(0, 1))
    if compat.KERAS_3:
        import onnxruntime
        import torch

        weights.write(lstm, tmp_path / "a.onnx")
        close(onnxruntime.InferenceSession(str(tmp_path / "a.onnx")).run(["Y"], {"X": x})[0], y)
        weights.write(lstm, tmp_path / "a.pt")
        module = torch.nn.LSTM(3, 5, 2)
        module.load_state_dict(torch.load(tmp_path / "a.pt"))
        close(module(torch.tensor(x))[0].detach(), y)


def test_a_saved_model_is_never_replaced_and_a_cut_off_graph_is_refused(tmp_path):
    copy = Path(shutil.copytree(TRAINED, tmp_path / "copy"))
    lstm, variables = weights.read(copy / "saved_model"), copy / "saved_model/variables/variables"
    with pytest.raises(WeightsError, match="part of the source"):
        weights.write(lstm, variables, format="tensorflow", force=True)
    (copy / "frozen.pb").write_bytes((TRAINED / "frozen.pb").read_bytes()[:-99])
    with pytest.raises(WeightsError, match="cut off"):
        weights.read(copy / "frozen.pb")


def test_a_keras_gru_leaves_release_1s_choice_as_it_was(tmp_path):
    shapes = {"kernel": (3, 15), "recurrent_kernel": (5, 15), "bias": (15,)}
    layer = {f"other/{name}": np.ones(shape, "f4") for name, shape in shapes.items()}
    write_variables(tmp_path / "m.ckpt", {**renamed(random_gru(), tmp_path, {}), **layer})
    gru = weights.read(tmp_path / "m.ckpt")
    assert_same_function(gru, random_gru())
    assert "--kind all" in gru.notes[-1]
    assert weights.read(tmp_path / "m.ckpt", "other", kind="all").name == "other"
