"""An old `.h5` file stores frozen weights last. Each must still be read into its own layer."""

import numpy as np
import pytest

import tfnpu
from tfnpu import weights

from .keras_models import BARE, assert_close, gru, keras, layers, ours, sequential, theirs

pytestmark = pytest.mark.usefixtures("own_graph")


def own(**options):
    return tfnpu.GRU(3, return_sequences=True, engine="loop", **options)


def nested(*parts):
    return sequential(sequential(*parts, name="inner"))


@pytest.mark.parametrize("ending", [".h5", *BARE])
@pytest.mark.parametrize("bidirectional", [False, True])
def test_a_partly_frozen_tfnpu_gru(bidirectional, ending, save):
    layer = own(num_layers=2 - bidirectional, bidirectional=bidirectional)
    model = sequential(layer)
    layer.cells[0].trainable = False
    found = weights.read(save(model, ending), bidirectional=bidirectional)
    assert_close(ours(found), theirs(model))


def one_frozen_half():
    model = sequential(layers.Bidirectional(gru(3)))
    model.layers[0].forward_layer.trainable = False
    return model


def thawed_in_a_frozen_model():
    x, upper = keras.Input((None, 3)), gru(3, name="gru_1")
    inner = keras.Model(x, upper(gru(3, name="gru")(x)))
    model = sequential(inner)
    inner.trainable = False
    upper.trainable = True
    return model


def thawed_model_in_a_frozen_model():
    model = nested(gru(3), gru(3))
    model.trainable = False
    model.layers[0].trainable = True
    model.layers[0].layers[0].trainable = False
    return model


def wrapper_made_frozen():
    cells = [tfnpu.CudnnCompatibleGRUCell(3) for _ in range(2)]
    lower = layers.RNN(cells[0], return_sequences=True, trainable=False)
    return nested(lower, layers.RNN(cells[1], return_sequences=True))


def two_partly_frozen_tfnpu_grus():
    lower = own(num_layers=2)
    model = nested(lower, own(num_layers=2))
    lower.cells[0].trainable = False
    return model


def names_that_fit_several_scopes():
    return nested(own(name="gru"), gru(3, name="gru_1"), gru(3, name="gru_2"), own(name="gru_3"))


def renamed_after_building():
    model = nested(gru(3, name="gru"), gru(3, name="gru_1"))
    for layer in model.layers[0].layers:
        setattr(layer, "name" if "name" in vars(layer) else "_name", f"{layer.name}_1")
    return model


@pytest.mark.parametrize(
    "make",
    [
        one_frozen_half,
        thawed_in_a_frozen_model,
        thawed_model_in_a_frozen_model,
        wrapper_made_frozen,
        two_partly_frozen_tfnpu_grus,
        names_that_fit_several_scopes,
        renamed_after_building,
    ],
)
def test_weights_are_matched_to_their_layers(make, save):
    model = make()
    assert_close(ours(weights.read(save(model, ".h5"))), theirs(model))


@pytest.mark.parametrize("ending", BARE)
def test_two_tfnpu_grus_of_a_nested_model_are_not_one_stack_without_a_config(ending, save):
    x, pair = keras.Input((None, 3)), [own(), own()]
    model = sequential(keras.Model(x, layers.Add()([layer(x) for layer in pair])))
    found = weights.read_all(save(model, ending))
    assert [len(each.layers) for each in found] == [1, 1]
    assert_close(np.add(*map(ours, found)), theirs(model))
