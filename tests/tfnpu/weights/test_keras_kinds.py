"""Keras's LSTM and SimpleRNN, and the sources beside its files, against Keras itself."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfnpu
from tfnpu import weights
from tfnpu._src import compat
from tfnpu.weights import Activation, WeightsError

from .keras_models import (
    BARE,
    WHOLE,
    X,
    assert_close,
    gru,
    keras,
    layers,
    ours,
    randomised,
    sequential,
    theirs,
)
from .reference import RANDOM, random_lstm, run
from .samples import assert_same_function

pytestmark = pytest.mark.usefixtures("own_graph")

DATA = Path(__file__).parents[2] / "data" / "keras"
TANH, RELU = Activation("tanh"), Activation("relu")
needs_tf2 = pytest.mark.skipif(compat.TENSORFLOW_1, reason="needs TensorFlow 2")


def lstm(units=5, **options):
    return layers.LSTM(
        units, **{"recurrent_activation": "sigmoid", "return_sequences": True, **options}
    )


def two_lstms(**options):
    return sequential(*(layers.Bidirectional(lstm(units, **options)) for units in (5, 2)))


def test_every_kind_in_one_model_from_a_file_or_from_memory(save):
    model = sequential(
        lstm(2, recurrent_activation="hard_sigmoid", activation="relu", use_bias=False),
        gru(4),
        layers.Bidirectional(layers.SimpleRNN(5, activation="softsign", return_sequences=True)),
        layers.Dense(10),
    )
    kernel, bias = model.layers[-1].get_weights()
    for source in [model, *(save(model, ending) for ending in WHOLE)]:
        found = {each.kind: each for each in weights.read_all(source, kind="all")}
        assert_close(ours(found["lstm"], found["gru"], found["rnn"]) @ kernel + bias, theirs(model))
        assert not any(each.notes for each in found.values())
        assert weights.read(source).kind == "gru"


def test_an_lstm_that_cannot_be_read_does_not_hide_the_gru(save):
    path = save(sequential(lstm(activation="selu"), gru()), WHOLE[-1])
    assert [each.kind for each in weights.read_all(path)] == ["gru"]
    with pytest.raises(WeightsError, match="selu"):
        weights.read(path, "lstm")


@pytest.mark.parametrize("ending", BARE)
def test_weights_without_a_model(ending, save):
    model = two_lstms()
    found = weights.read_all(save(model, ending))
    assert_close(ours(*found), theirs(model))
    assert "activations" in str(found[0].notes)


@pytest.mark.skipif(not compat.SAVES_KERAS_ARCHIVES, reason="needs .keras files")
def test_an_unzipped_archive_is_read_and_never_replaced(save, tmp_path):
    model, folder = two_lstms(), tmp_path / "unzipped"
    shutil.unpack_archive(save(model, ".keras"), folder, "zip")
    found = weights.read(folder)
    assert_close(ours(found), theirs(model))
    with pytest.raises(WeightsError, match="part of the source"):
        weights.write(found, folder / "model.weights.h5", force=True)
    (folder / "config.json").write_text("{")
    with pytest.raises(WeightsError, match="unzipped' is cut off"):
        weights.read(folder)


@pytest.mark.parametrize(("name", "kind"), [("LSTM", "lstm"), ("GRU", "gru"), ("SimpleRNN", "rnn")])
def test_a_file_of_keras_1(name, kind, tmp_path):
    h5py = pytest.importorskip("h5py")
    recorded = np.load(DATA / "keras1.npz")
    assert_close(ours(weights.read(DATA / "keras1.h5", kind=kind), x=recorded["x"]), recorded[name])
    with h5py.File(shutil.copy(DATA / "keras1.h5", tmp_path), "r+") as file:
        del file.attrs["model_config"]
    apart = weights.read_all(tmp_path / "keras1.h5", kind=kind)
    assert_close(ours(*apart, x=recorded["x"]), recorded[name])


def test_one_layer_in_memory_goes_into_our_gru():
    model = sequential(gru())
    layer = tfnpu.GRU.from_weights(model.layers[0], return_sequences=True)
    assert_close(theirs(keras.Sequential([keras.Input((None, 3)), layer])), theirs(model))


def test_the_layers_of_a_subclassed_model_are_listed_apart():
    class Residual(keras.Model):
        def __init__(self):
            super().__init__()
            self.lower, self.upper = lstm(3, activation="relu"), lstm(3)

        def call(self, x):
            return self.upper(x + self.lower(x))

    model = Residual()
    model(keras.Input((6, 3)))
    randomised(model)
    lower, upper = weights.read_all(model)
    assert_close(ours(upper, x=X + ours(lower)), theirs(model))
    assert "in code" in lower.notes[-1]


@needs_tf2
def test_an_object_based_checkpoint(tmp_path):
    model = two_lstms()
    model.compile("adam", "mse")
    model.optimizer.apply_gradients((tf.ones_like(w), w) for w in model.trainable_weights)
    path = tf.train.Checkpoint(model=model, adam=model.optimizer).write(str(tmp_path / "a"))
    assert_close(ours(*weights.read_all(path)), theirs(model))


def exported(model, folder):
    if compat.TENSORFLOW_1:
        ends = {"x": model.input}, {"y": model.output}
        tf.saved_model.simple_save(keras.backend.get_session(), str(folder), *ends)
    elif compat.KERAS_3:
        model.export(str(folder), verbose=False)
    else:
        model.save(str(folder), save_traces=False)
    return folder


@pytest.mark.filterwarnings("ignore")
def test_a_saved_model_gives_its_settings(tmp_path):
    model = sequential(
        lstm(recurrent_activation="hard_sigmoid", activation="relu", name="layer_a"),
        lstm(2, recurrent_activation="tanh", activation="sigmoid", name="layer_b"),
        gru(4, use_bias=False, reset_after=False, name="layer_c"),
        layers.SimpleRNN(6, activation="softsign", return_sequences=True, name="layer_d"),
    )
    found = weights.read_all(exported(model, tmp_path / "m"), kind="all")
    assert_close(ours(*sorted(found, key=lambda each: each.name)), theirs(model))


@pytest.mark.skipif(not (compat.KERAS_3 or compat.TENSORFLOW_1), reason="Keras 2 saves the config")
@pytest.mark.filterwarnings("ignore")
def test_a_graph_with_other_equations_than_those_read_gets_a_note(tmp_path):
    model = sequential(lstm(activation="selu"))
    assert "does not compute" in weights.read(exported(model, tmp_path / "m")).notes[-1]


def test_a_subclass_with_its_bases_name_gets_a_note():
    class LSTM(layers.LSTM):
        pass

    assert "subclass" in weights.read(sequential(LSTM(5))).notes[-1]


@pytest.mark.parametrize("kind", ["gru", "lstm"])
@pytest.mark.parametrize("slope", [0.2, 1 / 6])
def test_either_hard_sigmoid_is_written_for_this_keras(kind, slope, tmp_path):
    gates = Activation("hardsigmoid", slope, 0.5)
    rnn = RANDOM[kind](activations=(gates, RELU, RELU)[: 2 + (kind == "lstm")])
    weights.write(rnn, tmp_path / "a.h5")
    assert_close(theirs(keras.models.load_model(str(tmp_path / "a.h5"))), ours(rnn))


EXTENDED = {"peepholes": True, "projection": 2, "cell_clip": 0.4, "projection_clip": 0.1}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("gru", {"reset_after": False}),
        ("lstm", {"directions": 2}),
        ("lstm", {"directions": 2, **EXTENDED}),
        ("lstm", {"backwards": True, "clip": 0.6, "activations": (TANH, RELU, TANH)}),
        ("rnn", {"backwards": True, "activations": (RELU,)}),
    ],
)
def test_from_weights_gives_layers_that_a_model_can_save(kind, options, save):
    rnn = RANDOM[kind](layers=2, **options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        built = tfnpu.layers.from_weights(rnn, name="encoder")
    assert any("last step first" in str(each.message) for each in caught) == rnn.backwards
    model = keras.Sequential([keras.Input((None, 3)), *built])
    expected = ours(rnn)[:, :: -1 if rnn.backwards else 1]
    assert_close(theirs(model), expected)
    path = save(model, WHOLE[-1])
    assert_close(theirs(keras.models.load_model(str(path))), expected)
    assert_same_function(weights.read(path), rnn)
    assert_same_function(weights.read(model), rnn)


@pytest.mark.filterwarnings("ignore:.*destroy the mask")
def test_each_layer_of_from_weights_takes_a_mask():
    rnn, lengths = random_lstm(layers=2, directions=2), np.arange(len(X)) + 2
    mask = np.arange(X.shape[1]) < lengths[:, None]
    outputs = tf.constant(X)
    for layer in tfnpu.layers.from_weights(rnn):
        outputs = layer(outputs, mask=tf.constant(mask))
    outputs = keras.backend.eval(outputs) if compat.TENSORFLOW_1 else outputs
    assert_close(outputs, run(rnn, X.swapaxes(0, 1), lengths=lengths)[0].swapaxes(0, 1))


def test_from_weights_passes_options_on_and_warns_of_notes(tmp_path):
    rnn = random_lstm(layers=2)
    weights.write(rnn, tmp_path / "a.ckpt")
    with pytest.warns(UserWarning) as caught:
        built = tfnpu.layers.from_weights(
            tmp_path / "a.ckpt", return_sequences=False, trainable=False
        )
    assert any("forget_bias" in str(each.message) for each in caught)
    model = keras.Sequential([keras.Input((None, 3)), *built])
    assert [type(layer) for layer in built] == [tfnpu.layers.LSTM] * 2
    assert not model.trainable_weights
    assert_close(theirs(model), ours(rnn)[:, -1])
