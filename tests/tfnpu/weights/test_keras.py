import dataclasses
import json
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import tfnpu
from tfnpu import weights
from tfnpu._src import compat
from tfnpu._src.weights.model import TANH, Activation, Direction, WeightsError

from .keras_models import (
    BARE,
    WHOLE,
    assert_close,
    cells,
    gru,
    keras,
    layers,
    ours,
    randomised,
    sequential,
    theirs,
)
from .reference import random_gru

pytestmark = pytest.mark.usefixtures("own_graph")

DATA = Path(__file__).parents[2] / "data" / "keras"
MODELS = {
    "two by two": lambda: [layers.Bidirectional(gru()), layers.Bidirectional(gru())],
    "reset before": lambda: [gru(reset_after=False), gru(7, reset_after=False)],
    "no bias": lambda: [gru(use_bias=False, reset_after=False)],
    "activations": lambda: [gru(activation="relu", recurrent_activation="hard_sigmoid")],
    "cell": lambda: [layers.RNN(*cells(5), return_sequences=True), layers.RNN(*cells(2), True)],
    "stacked cells": lambda: [layers.RNN(cells(5, 7), return_sequences=True)],
    "our cell": lambda: [layers.RNN(tfnpu.CudnnCompatibleGRUCell(5), return_sequences=True)],
    "our layer": lambda: [tfnpu.GRU([5, 2], 2, bidirectional=True, return_sequences=True)],
    "our layer reversed": lambda: [tfnpu.GRU(5, reverse=True, return_sequences=True)],
    "ours on theirs": lambda: [gru(), tfnpu.GRU(5, return_sequences=True)],
}
GRUS_IN_WEIGHTS_ALONE = {"two by two": 2, "reset before": 2, "stacked cells": 2, "our layer": 1}


@pytest.mark.parametrize("kind", MODELS)
def test_a_saved_model_computes_the_same(kind, save):
    model = sequential(*MODELS[kind]())
    expected = theirs(model)
    for ending in WHOLE:
        found = weights.read(save(model, ending))
        assert_close(ours(found), expected)
        assert (found.format, found.notes) == ("keras", ())
    for ending in BARE if kind in GRUS_IN_WEIGHTS_ALONE else []:
        found = weights.read_all(save(model, ending))
        assert len({each.name for each in found}) == GRUS_IN_WEIGHTS_ALONE[kind]
        assert_close(ours(*found), expected)
        assert "No config" in found[0].notes[0]


def test_what_weights_alone_leave_open_can_be_stated(save):
    model = sequential(gru(activation="relu", use_bias=False))
    path = save(model, BARE[0])
    assert "sigmoid and tanh are assumed" in "".join(weights.read(path).notes)
    found = weights.read(path, activations=("sigmoid", "relu"))
    assert_close(ours(found), theirs(model))
    assert "tanh" not in "".join(found.notes)
    assert "reset_after=True is assumed" in "".join(found.notes)


@pytest.mark.parametrize("file", ["keras3.keras", "tf_keras.keras", "tf26.h5", "tf115.h5"])
def test_files_of_every_keras_keep_their_own_hard_sigmoid(file):
    recorded = np.load((DATA / file).with_suffix(".npz"))
    assert_close(ours(weights.read(DATA / file), x=recorded["x"]), recorded["y"])


@pytest.mark.parametrize("file", ["cudnn_gru.h5", "cudnn_gru_weights.h5"])
def test_cudnn_gru_is_unscrambled_as_keras_2_does(file):
    recorded = np.load(DATA / "tf115.npz")
    assert_close(ours(weights.read(DATA / file), x=recorded["x"]), recorded["cudnn_y"])


@pytest.mark.skipif(compat.TENSORFLOW_1, reason="Needs eager execution")
def test_a_subclassed_model(save):
    class Encoder(keras.Model):
        def __init__(self):
            super().__init__()
            self.rnn = layers.Bidirectional(gru())

        def call(self, inputs):
            return self.rnn(inputs)

    model = Encoder()
    theirs(model)
    expected = theirs(randomised(model))
    for ending in BARE + WHOLE[1:]:
        assert_close(ours(weights.read(save(model, ending))), expected)


def test_a_nested_model_with_a_frozen_layer(save):
    inner = sequential(gru(3, name="cold"), gru(3, name="warm", activation="relu"), name="inner")
    inner.layers[0].trainable = False
    model = sequential(inner, gru(3, name="top"))
    expected = theirs(model)
    for ending in WHOLE:
        found = weights.read_all(save(model, ending))
        assert [each.name for each in found] == ["inner/cold", "inner/warm", "top"]
        assert_close(ours(*found), expected)


def test_layers_are_stacked_only_where_one_alone_feeds_the_next(save):
    inputs = keras.Input((None, 3))
    first, state = gru(3, name="a", return_state=True)(inputs)
    second = gru(3, name="b")(first)
    third = gru(3, name="c")(layers.Dense(3)(second))
    fourth = gru(3, name="d")(third)
    fifth = gru(3, name="e")(inputs, initial_state=state)
    model = keras.Model(inputs, [layers.Add()([third, fourth]), fifth])
    for ending in WHOLE:
        found = {each.name: len(each.layers) for each in weights.read_all(save(model, ending))}
        assert found == {"a": 2, "c": 1, "d": 1, "e": 1}


def test_other_merge_modes_give_two_grus(save):
    model = sequential(layers.Bidirectional(gru(), merge_mode="sum"))
    forward, backward = weights.read_all(save(model, WHOLE[-1]))
    assert_close(ours(forward) + ours(backward), theirs(model))
    assert "merge_mode='sum'" in forward.notes[-1]


def test_go_backwards_is_not_stacked_and_its_order_is_noted(save):
    model = sequential(gru(go_backwards=True), gru())
    below, above = weights.read_all(save(model, WHOLE[-1]))
    assert_close(ours(above, x=ours(below)[:, ::-1]), theirs(model))
    assert "last step first" in below.notes[0]


def test_a_bidirectional_that_starts_backwards_is_not_taken_for_a_plain_one(save):
    model = sequential(layers.Bidirectional(gru(go_backwards=True), backward_layer=gru()))
    halves = weights.read_all(save(model, WHOLE[-1]))
    assert_close(np.concatenate([ours(half) for half in halves], -1)[:, ::-1], theirs(model))


@pytest.mark.parametrize(
    "layer, message",
    [(lambda: gru(activation="selu"), "'selu'"), (lambda: layers.Dense(3), "no built GRU")],
)
def test_what_is_no_known_gru_is_refused(layer, message, save):
    model = sequential(layer())
    for ending in WHOLE:
        with pytest.raises(WeightsError, match=message):
            weights.read(save(model, ending))


@pytest.mark.skipif(not compat.KERAS_3, reason="Only Keras 3 saves these")
def test_bfloat16_is_widened_and_a_shard_is_refused(save, tmp_path):
    model = sequential(gru(dtype="bfloat16", recurrent_initializer="ones"))
    kernel = weights.read(save(model, ".keras")).layers[0][0].input_kernel
    np.testing.assert_array_equal(kernel, model.get_weights()[0].astype(np.float32))
    model.save_weights(tmp_path / "big.weights.json", max_shard_size=1)
    with pytest.raises(WeightsError, match="one shard"):
        weights.read(tmp_path / "big_00000.weights.h5")


def edited_archive(path, edit):
    with zipfile.ZipFile(DATA / "keras3.keras") as source:
        members = {name: source.read(name) for name in source.namelist()}
    edit(members)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_classes_that_the_config_names_are_never_imported(tmp_path):
    def rename(members):
        config = json.loads(members["config.json"])
        config["config"]["layers"][1]["module"] = "no_such_module"
        members["config.json"] = json.dumps(config)

    known, custom = weights.read_all(edited_archive(tmp_path / "a.keras", rename))
    assert not known.notes
    assert "No config" in custom.notes[0]


@pytest.mark.parametrize(
    "content, message", [(b"[1]", "damaged"), (b"{", "damaged"), (20 << 20, "claims")]
)
def test_a_bad_config_is_refused(content, message, tmp_path):
    replacement = {"config.json": bytes(content)}
    with pytest.raises(WeightsError, match=message):
        weights.read(edited_archive(tmp_path / "a.keras", lambda old: old.update(replacement)))


@pytest.mark.parametrize("file", ["keras3.keras", "tf26.h5"])
def test_a_cut_off_file_is_refused_and_a_renamed_one_is_read(file, tmp_path):
    (tmp_path / file).write_bytes((DATA / file).read_bytes()[:-2000])
    with pytest.raises(WeightsError, match="cut off"):
        weights.read(tmp_path / file)
    assert weights.read(shutil.copy(DATA / file, tmp_path / "nameless")).units == (2, 2)


@pytest.mark.parametrize("fault", ["claims", "link", "another file", "never written", "dtype"])
def test_an_array_that_the_file_does_not_hold_is_refused(fault, tmp_path):
    other = tmp_path / "other"
    other.write_bytes(bytes(1000))
    with h5py.File(tmp_path / "a.weights.h5", "w") as file:
        group = file.create_group("layers/gru/cell/vars")
        group["1"] = np.ones((2, 6), "f4")
        if fault == "link":
            group["0"] = h5py.ExternalLink(str(other), "/kernel")
        elif fault == "dtype":
            group["0"] = np.ones((3, 6), "i1")
        else:
            external = [(str(other), 0, 72)] if fault == "another file" else None
            group.create_dataset(
                "0", (10**12 if fault == "claims" else 3, 6), "f4", external=external
            )
    with pytest.raises(WeightsError, match=fault):
        weights.read(tmp_path / "a.weights.h5")


HARD = Activation("hardsigmoid", 1 / 6 if compat.KERAS_3 else 0.2, 0.5)


@pytest.mark.parametrize("ending", WHOLE)
@pytest.mark.parametrize(
    "options",
    [{"layers": 2, "directions": 2}, {"reset_after": False, "activations": (HARD, TANH)}],
    ids=["two by two", "reset before"],
)
def test_keras_runs_what_is_written(ending, options, tmp_path):
    source, path = random_gru(**options), tmp_path / f"out{ending}"
    weights.write(source, path)
    model = keras.models.load_model(str(path), compile=False)
    assert_close(theirs(model), ours(source))
    assert not any("tfnpu" in type(layer).__module__ for layer in model.layers)
    assert_close(ours(weights.read(path)), ours(source))


def test_written_weights_load_into_the_model_that_the_note_names(tmp_path):
    source, path = random_gru(backwards=True), tmp_path / "out.weights.h5"
    if not compat.SAVES_KERAS_ARCHIVES:
        for target in (path, tmp_path / "out.keras"):
            with pytest.raises(WeightsError, match="predates"):
                weights.write(source, target)
        return
    assert "go_backwards=True" in weights.write(source, path)[0]
    model = sequential(gru(go_backwards=True))
    model.load_weights(str(path))
    assert_close(theirs(model)[:, ::-1], ours(source))


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_the_dtype_is_kept(dtype, tmp_path):
    pair = tuple(
        Direction(*((array.astype(np.float64) / 3).astype(dtype) for array in direction))
        for direction in random_gru(directions=2).layers[0]
    )
    weights.write(dataclasses.replace(random_gru(), layers=(pair,)), tmp_path / "out.h5")
    for found, array in zip(weights.read(tmp_path / "out.h5").layers[0][1], pair[1]):
        assert found.dtype == dtype
        np.testing.assert_array_equal(found, array)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"clip": 3.0}, "clipped"),
        ({"layers": 2, "backwards": True}, "backwards"),
        ({"activations": (TANH, HARD._replace(alpha=0.2 + 1 / 6 - HARD.alpha))}, "slope"),
    ],
)
def test_what_keras_cannot_hold_is_refused(options, message, tmp_path):
    with pytest.raises(WeightsError, match=message):
        weights.write(random_gru(**options), tmp_path / "out.h5")
