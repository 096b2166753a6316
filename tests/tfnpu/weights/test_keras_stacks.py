"""Which of a Keras model's layers are read as one stack, checked against Keras's own outputs."""

import numpy as np
import pytest
import tensorflow as tf

import tfnpu
from tfnpu import weights
from tfnpu._src import compat

from .keras_models import (
    BARE,
    WHOLE,
    X,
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
from .reference import run

pytestmark = pytest.mark.usefixtures("own_graph")
keras_2_only = pytest.mark.skipif(compat.KERAS_3, reason="Keras 3 has no such call")

STEPS = X.swapaxes(0, 1)
STATE = np.random.RandomState(3).uniform(-1, 1, (4, 5)).astype(np.float32)
LENGTHS = np.array([6, 2, 4, 1], np.int32)
MASK = np.arange(6) < LENGTHS[:, None]

KINDS = {
    "GRU": lambda **options: gru(**options),
    "RNN": lambda **options: layers.RNN(*cells(5), return_sequences=True, **options),
    "tfnpu.GRU": lambda **options: tfnpu.GRU(5, return_sequences=True, **options),
    "Bidirectional": lambda name, **options: layers.Bidirectional(gru(**options), name=name),
}


@pytest.fixture
def read(save):
    """The GRUs of a model by name, once for each kind of file that records the model."""

    def read(model):
        return [{each.name: each for each in weights.read_all(save(model, end))} for end in WHOLE]

    return read


def model_of(inputs, outputs):
    return randomised(keras.Model(inputs, outputs))


def predict(model, *inputs):
    if compat.runs_in_sessions():
        return model.predict(list(inputs))
    tensors = [tf.constant(each) for each in inputs]
    return np.asarray(model(tensors if len(tensors) > 1 else tensors[0]))


def depths(found):
    return {name: len(each.layers) for name, each in found.items()}


def assert_outputs(steps, expected):
    assert_close(steps.swapaxes(0, 1), expected)


def assert_b_starts_from_a(model, read):
    expected = theirs(model)
    for found in read(model):
        assert depths(found) == {"a": 1, "b": 1}
        assert_outputs(run(found["b"], *run(found["a"], STEPS))[0], expected)
        assert found["a"].notes == ()
        assert "'b' takes its initial state from 'a'" in found["b"].notes[0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_layer_that_starts_from_the_state_below_is_listed_apart(kind, read):
    x = keras.Input((None, 3))
    y, *states = KINDS[kind](name="a", return_state=True)(x)
    assert_b_starts_from_a(model_of(x, KINDS[kind](name="b")(y, initial_state=states)), read)


@keras_2_only
@pytest.mark.parametrize("kind", ["GRU", "Bidirectional"])
def test_the_state_may_be_passed_in_the_list_of_inputs(kind, read):
    x = keras.Input((None, 3))
    y = KINDS[kind](name="b")(KINDS[kind](name="a", return_state=True)(x))
    assert_b_starts_from_a(model_of(x, y), read)


@pytest.mark.skipif(compat.TENSORFLOW_1, reason="Its config omits positional arguments")
def test_the_state_may_be_passed_by_position(read):
    x = keras.Input((None, 3))
    y, state = gru(name="a", return_state=True)(x)
    assert_b_starts_from_a(model_of(x, KINDS["tfnpu.GRU"](name="b")(y, state)), read)


def test_a_state_computed_from_any_layer_below_ends_the_stack(read):
    x = keras.Input((None, 3))
    y, state = gru(name="a", return_state=True)(x)
    bridge = layers.Activation("tanh", name="bridge")(state)
    model = model_of(x, gru(name="c")(gru(7, name="b")(y), initial_state=bridge))
    expected = theirs(model)
    for found in read(model):
        assert depths(found) == {"a": 2, "c": 1}
        y, states = run(found["a"], STEPS)
        assert_outputs(run(found["c"], y, [np.tanh(states[0])])[0], expected)
        assert "from 'bridge'" in found["c"].notes[0]


def test_a_decoder_that_starts_from_an_encoder_is_a_stack_with_notes(read):
    x = keras.Input((None, 3))
    y, first = gru(name="encoder", return_state=True)(x)
    second = gru(7, name="encoder_top", return_sequences=False)(y)
    y = gru(name="decoder")(x, initial_state=first)
    model = model_of(x, gru(7, name="decoder_top")(y, initial_state=second))
    expected = theirs(model)
    for found in read(model):
        assert depths(found) == {"encoder": 2, "decoder": 2}
        assert_outputs(run(found["decoder"], STEPS, run(found["encoder"], STEPS)[1])[0], expected)
        assert found["encoder"].notes == ()
        lower, upper = found["decoder"].notes
        assert "'decoder' takes its initial state from 'encoder'." in lower
        assert "'decoder_top' takes its initial state from 'encoder_top'." in upper


class TrainedState(layers.Layer):
    def build(self, input_shape):
        self.state = self.add_weight(name="state", shape=STATE.shape)

    def call(self, inputs):
        return tf.identity(self.state)


@pytest.mark.parametrize("source", ["a constant", "'trained'"])
def test_a_stored_initial_state_gets_a_note(source, read):
    x, trained = keras.Input((None, 3), batch_size=4), TrainedState(name="trained")
    constant = source == "a constant"
    state = tf.constant(STATE) if constant else trained(x)
    model = model_of(x, gru(name="b")(gru(7, name="a")(x), initial_state=state))
    starts = [np.zeros((4, 7)), STATE if constant else trained.get_weights()[0]]
    expected = theirs(model)
    for found in read(model):
        assert_outputs(run(found["a"], STEPS, starts)[0], expected)
        assert f"'b' takes its initial state from {source}" in found["a"].notes[0]


def test_a_state_used_as_the_input_is_not_stacked(read):
    x = keras.Input((None, 3))
    state = gru(name="a", return_state=True)(x)[1]
    model = model_of(x, gru(7, name="b")(layers.RepeatVector(2)(state)))
    expected = theirs(model)
    for found in read(model):
        assert_outputs(run(found["b"], run(found["a"], STEPS)[1] * 2)[0], expected)


def test_the_layers_of_a_nested_model_are_checked_too(read):
    x = keras.Input((None, 3))
    y, state = gru(name="a", return_state=True)(x)
    model = sequential(keras.Model(x, gru(name="b")(y, initial_state=state), name="inner"))
    expected = theirs(model)
    for found in read(model):
        assert_outputs(run(found["inner/b"], *run(found["inner/a"], STEPS))[0], expected)
        assert "'inner/b' takes its initial state" in found["inner/b"].notes[0]


@pytest.mark.parametrize("nested", [False, True])
def test_a_layer_that_is_called_twice_gets_a_note(nested, read):
    x, shared = keras.Input((None, 3)), gru(name="b")
    shared = sequential(shared, depth=5, name="inner") if nested else shared
    model = model_of(x, shared(shared(gru(name="a")(x))))
    expected = theirs(model)
    for found in read(model):
        lower, upper = found.values()
        assert_close(ours(lower, upper, upper), expected)
        assert "2 times" in upper.notes[0]


def test_a_cell_that_two_layers_share_is_never_left_out_silently(save):
    (cell,) = cells(3)
    model = sequential(*(layers.RNN(cell, return_sequences=True, name=name) for name in "ab"))
    expected = theirs(model)
    assert_close(ours(weights.read(save(model, ".h5"))), expected)
    if compat.KERAS_3:  # Its own format stores the cell once.
        found = weights.read(save(model, ".keras"))
        assert_close(ours(found, found), expected)
        assert "'b' is not listed" in found.notes[0]


@pytest.mark.parametrize("both", [False, True])
def test_stateful_layers_get_a_note_and_stack_only_with_each_other(both, read):
    x = keras.Input((None, 3), batch_size=4)
    model = model_of(x, gru(name="b", stateful=both)(gru(7, name="a", stateful=True)(x)))
    files = read(model)
    theirs(model)
    second_batch = theirs(model)
    for found in files:
        assert depths(found) == ({"a": 2} if both else {"a": 1, "b": 1})
        y = run(found["a"], STEPS, run(found["a"], STEPS)[1])[0]
        assert_outputs(y if both else run(found["b"], y)[0], second_batch)
        assert "'a' is stateful" in found["a"].notes[0]


@pytest.mark.parametrize("argument", ["mask", "lengths"])
@pytest.mark.parametrize("both", [False, True])
def test_layers_are_stacked_only_if_they_skip_the_same_steps(argument, both, read):
    value = MASK if argument == "mask" else LENGTHS
    x, given = keras.Input((None, 3)), keras.Input(value.shape[1:], dtype=value.dtype.name)
    lower, upper = (KINDS["tfnpu.GRU"](name=name, bidirectional=True) for name in "ab")
    y = lower(x, **({argument: given} if both else {}))
    model = model_of([x, given], upper(y, **{argument: given}))
    expected = predict(model, X, value)
    for found in read(model):
        assert depths(found) == ({"a": 2} if both else {"a": 1, "b": 1})
        *below, top = found.values()
        y = run(below[0], STEPS)[0] if below else STEPS
        assert_outputs(run(top, y, lengths=LENGTHS)[0], expected)
        assert top.notes == ()


@keras_2_only
def test_a_layer_that_switches_the_mask_off_is_listed_apart(read):
    x = keras.Input((None, 3))
    y = KINDS["tfnpu.GRU"](name="a")(layers.Masking()(x))
    model = model_of(x, gru(7, name="b")(y, mask=None))
    expected = predict(model, X * MASK[..., None])
    for found in read(model):
        assert_outputs(run(found["b"], run(found["a"], STEPS, lengths=LENGTHS)[0])[0], expected)


def test_a_mask_that_keras_3_may_drop_gets_a_note(read):
    model = sequential(layers.Masking(), gru(name="a"), gru(7, name="b"))
    expected = predict(model, X * MASK[..., None])
    for found in read(model):
        y = run(found["a"], STEPS, lengths=LENGTHS)[0]
        assert_close(y.swapaxes(0, 1)[MASK], expected[MASK])
        assert ("uses a mask" in "".join(found["a"].notes)) == compat.KERAS_3


@keras_2_only
def test_a_layer_with_constants_is_listed_apart(read):
    x = keras.Input((None, 3))
    y, state = gru(name="a", return_state=True)(x)
    upper = layers.RNN(cells(7, 2), return_sequences=True, name="b")
    model = model_of(x, upper(y, constants=[state]))
    expected = theirs(model)
    for found in read(model):
        assert depths(found) == {"a": 1, "b": 2}
        assert_close(ours(*found.values()), expected)
        assert found["b"].notes == ()


@pytest.mark.parametrize("ending", BARE)
def test_weights_without_a_model_are_listed_apart_with_a_note(ending, save):
    x = keras.Input((None, 3))
    y, state = gru(name="a", return_state=True)(x)
    model = model_of(x, gru(name="b")(y, initial_state=state))
    lower, upper = weights.read_all(save(model, ending))
    assert_outputs(run(upper, *run(lower, STEPS))[0], theirs(model))
    assert "initial state" in upper.notes[0]


@pytest.mark.skipif(compat.TENSORFLOW_1, reason="Needs eager execution")
def test_the_variables_of_a_saved_model_are_never_stacked(tmp_path):
    x = keras.Input((None, 3))
    y, state = KINDS["tfnpu.GRU"](name="a", return_state=True)(x)
    model = model_of(x, KINDS["tfnpu.GRU"](name="b")(y, initial_state=state))
    tf.saved_model.save(model, str(tmp_path))
    prefix = tmp_path / "variables" / "variables"
    lower, upper = sorted(weights.read_all(prefix), key=lambda each: each.depth)
    assert_outputs(run(upper, *run(lower, STEPS))[0], theirs(model))
    assert "does not record how cells are stacked" in "".join(upper.notes)
