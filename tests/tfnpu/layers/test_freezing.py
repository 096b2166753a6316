"""A frozen layer or cell does not train, wherever it is copied or loaded, until it is thawed."""

import copy
import pickle

import numpy as np
import pytest
import tensorflow as tf

import tfnpu
from tests.markers import marked, thorough
from tfnpu._src import compat

from .. import harness

keras = compat.keras
DEPTH, UNITS = 3, 2
X, Y = harness.random_arrays((4, 2, DEPTH), (4, 1))

KINDS = {
    "layer": lambda **options: tfnpu.GRU(UNITS, engine="unroll", **options),
    "cell": lambda **options: keras.layers.RNN(
        tfnpu.CudnnCompatibleGRUCell(UNITS, **options), unroll=True
    ),
}
every_kind = pytest.mark.parametrize("kind", KINDS)
needs_keras_2 = pytest.mark.skipif(compat.KERAS_3, reason="Keras 3 makes its variables itself")


@pytest.fixture(autouse=True)
def new_keras_session():
    keras.backend.clear_session()


def model_around(rnn):
    inputs = keras.Input(X.shape[1:])
    return keras.Model(inputs, keras.layers.Dense(1)(rnn(inputs)))


def ours(rnn):
    return rnn if isinstance(rnn, tfnpu.GRU) else rnn.cell


def by_constructor(make):
    return model_around(make(trainable=False))


def before_build(make):
    rnn = make()
    ours(rnn).trainable = False
    return model_around(rnn)


def after_build(make):
    model = model_around(make())
    ours(model.layers[1]).trainable = False
    return model


def by_parent(make):
    model = model_around(make())
    model.trainable = False
    outer = keras.layers.Dense(1)(model.output)
    return keras.Model(model.input, outer)


def moved_by_training(model):
    """For each weight of the model's RNN, whether one step of training changes it."""
    rnn = model.layers[1]
    before = rnn.get_weights()
    model.compile("sgd", "mse")
    model.train_on_batch(X, Y)
    return [not np.array_equal(*pair) for pair in zip(before, rnn.get_weights())]


def thaw(model):
    model.trainable = False  # Keras 3 skips an assignment of the value that the model has.
    model.trainable = True


def assert_frozen(model):
    assert len(model.layers[1].weights) == 6
    assert not model.layers[1].trainable_weights
    assert len(model.trainable_weights) == 2  # The last Dense layer's.


def assert_stays_then_thaws(model):
    assert_frozen(model)
    assert moved_by_training(model) == [False] * 6
    thaw(model)
    assert len(model.layers[1].trainable_weights) == 6
    assert not model.layers[1].non_trainable_weights
    assert moved_by_training(model) == [True] * 6


@every_kind
@pytest.mark.parametrize(
    "freeze",
    marked([by_constructor, before_build, after_build, by_parent], {after_build: thorough}),
)
def test_does_not_train_until_it_is_thawed(kind, freeze):
    assert_stays_then_thaws(freeze(KINDS[kind]))


def saved_as(name):
    def save_and_load(model, folder):
        model.save(str(folder / name))
        return keras.models.load_model(str(folder / name), compile=False)

    return save_and_load


COPIES = {
    "from_config": lambda model, _: keras.Model.from_config(model.get_config()),
    "clone_model": lambda model, _: keras.models.clone_model(model),
    "h5": saved_as("model.h5"),
}
if compat.SAVES_KERAS_ARCHIVES:  # Older releases cannot pickle or deep-copy any model.
    COPIES["keras"] = saved_as("model.keras")
    COPIES["deepcopy"] = lambda model, _: copy.deepcopy(model)
    COPIES["pickle"] = lambda model, _: pickle.loads(pickle.dumps(model))
if not (compat.KERAS_3 or compat.TENSORFLOW_1):
    COPIES["saved_model"] = saved_as("saved_model")


def frozen_copy(kind, freeze, how, folder):
    if (kind, how) == ("cell", "saved_model") and freeze is not by_parent:
        pytest.skip("this loader gives every cell, Keras's too, the `trainable` of its RNN layer")
    return COPIES[how](freeze(KINDS[kind]), folder)


@every_kind
@pytest.mark.parametrize("how", marked(COPIES, {"saved_model": thorough, "deepcopy": thorough}))
def test_a_copy_is_frozen(kind, how, tmp_path):
    model = frozen_copy(kind, after_build, how, tmp_path)
    assert_frozen(model)
    thaw(model)
    assert len(model.trainable_weights) == 8


@thorough
@every_kind
@pytest.mark.parametrize("freeze", [by_constructor, by_parent])
@pytest.mark.parametrize("how", COPIES)
def test_a_copy_does_not_train_until_it_is_thawed(kind, freeze, how, tmp_path):
    assert_stays_then_thaws(frozen_copy(kind, freeze, how, tmp_path))


@harness.needs_tf2
@pytest.mark.parametrize("built", [False, True])
@pytest.mark.parametrize("trainable", [False, True])
def test_a_checkpoint_restores_a_frozen_layer_into_any_other(trainable, built, tmp_path):
    saved, restored = (tfnpu.GRU(UNITS, 2, True, trainable=each) for each in (False, trainable))
    expected = saved(X)
    path = tf.train.Checkpoint(layer=saved).save(str(tmp_path / "ckpt"))
    if built:
        restored(X)
    tf.train.Checkpoint(layer=restored).restore(path)
    harness.assert_close(restored(X), expected, tolerance=0)
    assert len(restored.trainable_weights) == 24 * trainable


def test_from_weights_makes_a_frozen_layer():
    gru = model_around(tfnpu.GRU(UNITS)).layers[1].to_weights()
    layer = tfnpu.GRU.from_weights(gru, trainable=False, engine="unroll")
    assert_stays_then_thaws(model_around(layer))


@pytest.mark.parametrize("how", ["from_config", "h5"])
def test_one_frozen_cell_of_a_stack_is_copied(how, tmp_path):
    model = model_around(tfnpu.GRU(UNITS, num_layers=2))
    model.layers[1].cells[0].trainable = False
    copied = COPIES[how](model, tmp_path).layers[1]
    assert [len(cell.trainable_weights) for cell in copied.cells] == [0, 6]
    if how == "h5":  # Keras 2 stores the trainable weights first, so the order depends on this.
        for cell, original in zip(copied.cells, model.layers[1].cells):
            harness.assert_close(cell.get_weights(), original.get_weights(), tolerance=0)


@harness.needs_tf2
def test_a_deep_copy_of_a_cell_thaws_alone():
    cell = harness.built(tfnpu.CudnnCompatibleGRUCell(UNITS, trainable=False), DEPTH)
    copied = copy.deepcopy(cell)
    assert not copied.trainable_weights
    copied.trainable = True
    assert [len(each.trainable_weights) for each in (cell, copied)] == [0, 6]
    assert not any(weight.trainable for weight in cell.weights)


@harness.needs_tf2
@needs_keras_2
def test_thaws_in_mixed_precision_under_a_strategy():
    with tf.distribute.MirroredStrategy(["CPU:0"]).scope():
        layer = tfnpu.GRU(UNITS, trainable=False, dtype="mixed_float16")
        layer.build((None, None, DEPTH))
    layer.trainable = True
    with tf.GradientTape() as tape:
        outputs = layer(X)
    gradients = tape.gradient(outputs, layer.trainable_weights)
    assert [gradient is not None for gradient in gradients] == [True] * 6


@needs_keras_2
@pytest.mark.parametrize("shards", [1, 2])
def test_a_tf1_optimizer_finds_the_weights_only_once_they_are_thawed(shards):
    partitioner = harness.v1.fixed_size_partitioner(shards) if shards > 1 else None
    with tf.Graph().as_default(), harness.v1.variable_scope("model", partitioner=partitioner):
        cell = tfnpu.CudnnCompatibleGRUCell(UNITS, trainable=False)
        tfnpu.npu_dynamic_rnn(cell, X, dtype=tf.float32, engine="unroll")
        assert not harness.v1.trainable_variables()
        cell.trainable = True
        assert len(harness.v1.trainable_variables()) == 6 * shards
        assert not cell.non_trainable_weights
