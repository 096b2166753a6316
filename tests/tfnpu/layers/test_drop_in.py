"""`tfnpu.layers` against Keras's own layers, over a table of arguments."""

import itertools
import pickle

import numpy as np
import pytest
import tensorflow as tf

import tfnpu
from tests.markers import default_on, thorough
from tfnpu._src import compat

from .. import harness
from ..weights import reference
from . import twins
from .twins import BATCH, DEPTH, MASK, STEPS, UNITS, X, keras, needs_keras_3

pytestmark = twins.ignore_lost_masks

KINDS = ["SimpleRNN", "GRU", "LSTM"]
ALL = {"return_sequences": True, "return_state": True}
ARGUMENTS = {
    "last": {},
    "all": ALL,
    "backwards": {**ALL, "go_backwards": True},
    "last_backwards": {"go_backwards": True, "return_state": True},
    "zeros": {**ALL, "zero_output_for_mask": True},
    "last_zeros": {"zero_output_for_mask": True},
    "zeros_backwards": {**ALL, "zero_output_for_mask": True, "go_backwards": True},
    "dropout": {**ALL, "dropout": 0.3, "seed": 5},
    "both_dropouts": {**ALL, "dropout": 0.3, "recurrent_dropout": 0.4},
    "stateful": {**ALL, "stateful": True},
    "no_bias": {**ALL, "use_bias": False, "activation": "softsign"},
    "softmax": {**ALL, "activation": "softmax"},
    "regularized": {"kernel_regularizer": "l2", "activity_regularizer": "l1"},
    "constrained": {"recurrent_constraint": "unit_norm", "bias_constraint": "non_neg"},
    "frozen": {**ALL, "trainable": False},
    "float64": {**ALL, "dtype": "float64"},
}


@pytest.fixture(autouse=True)
def new_keras_session():
    twins.forget_names()


def table():
    """Every combination. Each row of arguments has one eager, masked case that runs by default."""
    for row, name in enumerate(ARGUMENTS):
        for kind, mode, masked in itertools.product(KINDS, ["eager", "function"], [False, True]):
            usual = kind == KINDS[row % 3] and mode == "eager" and (masked or row < 4)
            yield pytest.param(name, kind, mode, masked, marks=() if usual else thorough)


@needs_keras_3
@pytest.mark.parametrize(("name", "kind", "mode", "masked"), table())
def test_outputs_and_gradients(name, kind, mode, masked):
    def make(layers):
        return getattr(layers, kind)(UNITS, **ARGUMENTS[name])

    with_state = name not in ("stateful", "last")
    calls = 2 if name in ("stateful", "both_dropouts") else 1
    assert "keras" not in twins.compare(make, mode, masked, with_state, calls=calls)


def fit_table():
    for pair in itertools.product(ARGUMENTS, KINDS):
        yield pytest.param(*pair, marks=() if pair == ("constrained", "SimpleRNN") else thorough)


@needs_keras_3
@pytest.mark.parametrize(("name", "kind"), fit_table())
def test_weights_after_fit(name, kind, tmp_path):
    def build(layers):
        x = keras.Input((STEPS, DEPTH), BATCH // 2 if name == "stateful" else None)
        layer = getattr(layers, kind)(UNITS, **ARGUMENTS[name])
        results = tf.nest.flatten(layer(layers.Dense(4)(x), mask=keras.ops.any(x != 0, 2)))
        joined = layers.Concatenate()([layers.Flatten()(result) for result in results])
        return keras.Model(x, layers.Dense(1)(joined)), "mae", X * MASK[..., None], X[:, 0, :1]

    assert "keras" not in twins.compare_training(build, tmp_path, BATCH // 2)


@needs_keras_3
@pytest.mark.parametrize(
    "arguments",
    [
        {"reset_after": False, "recurrent_activation": "hard_sigmoid"},
        {"implementation": 1, "dropout": 0.3, "use_cudnn": False},
    ],
    ids=lambda arguments: next(iter(arguments)),
)
def test_the_arguments_of_a_gru(arguments):
    taken = twins.compare(lambda layers: layers.GRU(UNITS, **ALL, **arguments), "eager", True)
    assert "keras" not in taken


@needs_keras_3
def test_dropout_is_off_outside_training_and_the_seeds_advance_alike():
    options = ARGUMENTS["both_dropouts"]
    twins.compare(lambda layers: layers.LSTM(UNITS, **options), "eager", True, training=False)


@needs_keras_3
@pytest.mark.parametrize(
    ("engine", "mode"),
    [
        ("loop", "eager"),
        ("fused", "eager"),
        pytest.param("fused", "function", marks=thorough),
        pytest.param("loop", "function", marks=thorough),
        pytest.param("native", "function", marks=thorough),
        pytest.param("xla", "function", marks=thorough),
        pytest.param("unroll", "eager", marks=thorough),
        pytest.param("fused", "jit", marks=thorough),
    ],
)
def test_a_named_engine_runs(engine, mode):
    def make(layers):
        own = {"engine": engine} if layers is tfnpu.layers else {}
        return layers.LSTM(UNITS, **ARGUMENTS["both_dropouts"], go_backwards=True, **own)

    assert twins.compare(make, mode, masked=True) == {engine}


@needs_keras_3
@pytest.mark.parametrize(
    ("policy", "mode", "tolerance"),
    [
        ("mixed_float16", "eager", 0.03),
        pytest.param("mixed_bfloat16", "function", 0.2, marks=thorough),
    ],
)
def test_mixed_precision(policy, mode, tolerance):
    def make(layers):
        return layers.GRU(UNITS, **ARGUMENTS["both_dropouts"], dtype=policy)

    assert "keras" not in twins.compare(make, mode, True, tolerance=tolerance)


@needs_keras_3
@pytest.mark.parametrize("mode", ["eager", pytest.param("function", marks=thorough)])
def test_one_step(mode):
    twins.compare(lambda layers: layers.LSTM(UNITS, **ALL), mode, False, steps=1)


@needs_keras_3
@pytest.mark.parametrize(
    ("x", "mask"),
    [(np.where(MASK[..., None], X, np.nan), MASK), (X, 0.5 * MASK), (X[:0], MASK[:0])],
    ids=["nan_padding", "float_mask", "no_rows"],
)
def test_unusual_inputs(x, mask):
    theirs, ours = keras.layers.SimpleRNN(UNITS, **ALL), tfnpu.layers.SimpleRNN(UNITS, **ALL)
    for layer in theirs, ours:
        layer.build(X.shape)
        twins.randomize(layer)
    harness.assert_close(ours(x, mask=mask), theirs(x, mask=mask))


@needs_keras_3
@pytest.mark.parametrize("cls", [tfnpu.layers.GRU, tfnpu.GRU])
def test_a_mask_of_too_few_steps_fails_even_if_the_graph_cannot_know(cls):
    layer = cls(UNITS, engine="native")
    layer.build(X.shape)
    signature = [tf.TensorSpec([None, None, DEPTH]), tf.TensorSpec([None, None], tf.bool)]
    with pytest.raises(tf.errors.InvalidArgumentError, match="shapes"):
        tf.function(lambda x, mask: layer(x, mask=mask), signature)(X, MASK[:, :5])


@needs_keras_3
def test_masks_pass_on_as_they_do_from_keras():
    def masks(layers):
        outputs = layers.GRU(UNITS, **ALL)(keras.layers.Masking()(X * MASK[..., None]))
        return [np.asarray(getattr(each, "_keras_mask", None)).tolist() for each in outputs]

    assert masks(tfnpu.layers) == masks(keras.layers)


@needs_keras_3
class TestKerassLoop:
    def test_unrolls(self):
        def make(layers):
            return layers.GRU(UNITS, unroll=True, **ALL)

        assert twins.compare(make, "eager", True, steps=3) == {"keras"}

    def test_takes_a_mask_with_a_third_axis(self):
        with twins.loops_taken() as taken:
            tfnpu.layers.GRU(UNITS)(X, mask=tf.constant(MASK[..., None]))
        assert taken == ["keras"]

    def test_broadcasts_a_state_of_one_row(self):
        with twins.loops_taken() as taken:
            tfnpu.layers.GRU(UNITS)(X, initial_state=tf.ones([1, UNITS]), mask=tf.constant(MASK))
        assert taken == ["keras"]

    def test_answers_for_use_cudnn(self):
        if tf.config.get_visible_devices("GPU"):
            pytest.skip("there is a GPU")
        with pytest.raises(ValueError, match="use_cudnn=True was specified"):
            tfnpu.layers.LSTM(UNITS, use_cudnn=True)(X)

    @pytest.mark.parametrize(
        ("options", "left_to_keras"),
        [
            ({}, True),
            ({"use_cudnn": False}, False),
            ({"recurrent_dropout": 0.1}, False),
            ({"activation": "relu"}, False),
            ({"use_bias": False}, False),
            ({"engine": "loop"}, False),
        ],
    )
    def test_gets_what_cudnn_may_run_if_a_gpu_is_listed(self, options, left_to_keras, monkeypatch):
        monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind=None: ["a stand-in"])
        with twins.loops_taken() as taken:
            tfnpu.layers.LSTM(UNITS, **options)(X[:, :2])
        assert (taken == ["keras"]) == left_to_keras

    def test_serves_another_backend(self, monkeypatch):
        monkeypatch.setattr(keras.config, "backend", lambda: "torch")
        with twins.loops_taken() as taken:
            tfnpu.layers.GRU(UNITS)(X[:, :2])
        assert taken == ["keras"]

    def test_warns_if_an_engine_was_named(self):
        with pytest.warns(RuntimeWarning, match='not engine="fused", because it has unroll=True'):
            tfnpu.layers.GRU(UNITS, unroll=True, engine="fused")(X[:, :2])


def test_the_module_stands_in_for_kerass():
    from tfnpu.layers import RNN, Dense

    assert Dense is keras.layers.Dense
    for kind in KINDS:
        assert issubclass(getattr(tfnpu.layers, kind), RNN)
        assert issubclass(getattr(tfnpu.layers, kind), getattr(keras.layers, kind))
    assert not hasattr(tfnpu.layers, "__path__")
    with pytest.raises(ImportError, match="LTSM"):
        from tfnpu.layers import LTSM  # noqa: F401


def test_an_unknown_engine_is_refused():
    with pytest.raises(ValueError, match="`engine` is 'quick'"):
        tfnpu.layers.LSTM(UNITS, engine="quick")


@pytest.mark.skipif(compat.KERAS_3, reason="needs Keras 2")
def test_keras_2_refuses_an_engine_with_the_way_out():
    with pytest.raises(ValueError, match=r"needs Keras 3.*tfnpu.npu_dynamic_rnn"):
        tfnpu.layers.LSTM(UNITS, engine="fused")


@pytest.mark.parametrize("kind", KINDS)
def test_the_name_and_the_config_are_kerass(kind):
    configs = []
    for layers in keras.layers, tfnpu.layers:
        twins.forget_names()
        configs.append(getattr(layers, kind)(UNITS, dropout=0.1).get_config())
    assert configs[0] == configs[1]


@needs_keras_3
def test_a_named_engine_survives_wrappers_and_pickles():
    wrapper = keras.layers.Bidirectional(tfnpu.layers.GRU(UNITS, engine="native"))
    for layer in wrapper.backward_layer, pickle.loads(pickle.dumps(wrapper)).forward_layer:
        assert (type(layer), layer.engine) == (tfnpu.layers.GRU, "native")


def wrapped(layers):
    x = keras.Input((2, STEPS, DEPTH))
    y = keras.layers.TimeDistributed(layers.SimpleRNN(4))(x)
    y = keras.layers.Bidirectional(layers.GRU(UNITS, return_sequences=True))(y)
    y = layers.RNN(keras.layers.GRUCell(7), return_sequences=True)(y)
    return keras.Model(x, layers.LSTM(8)(y))


@default_on("keras3", "tf115")
def test_files_go_both_ways(tmp_path):
    x = tf.constant(np.stack([X, X[::-1]], 1))

    def outputs(model):
        return model.predict(x, steps=1) if compat.runs_in_sessions() else model(x)

    theirs, ours = wrapped(keras.layers), wrapped(tfnpu.layers)
    for source, target in (theirs, ours), (ours, theirs):
        source.set_weights([0.1 - array for array in source.get_weights()])
        source.save_weights(str(tmp_path / "model.weights.h5"))
        target.load_weights(str(tmp_path / "model.weights.h5"))
        harness.assert_close(target.get_weights(), source.get_weights(), 0)
    expected = outputs(theirs)
    for name in ["model.h5", "model.keras"][: 1 + compat.SAVES_KERAS_ARCHIVES]:
        ours.save(str(tmp_path / name))
        loaded = keras.models.load_model(str(tmp_path / name))
        assert compat.TENSORFLOW_1 or type(loaded.layers[-1]) is tfnpu.layers.LSTM
        harness.assert_close(outputs(loaded), expected)


@needs_keras_3
def test_where_ours_are_not_registered_kerass_classes_can_load_a_model(tmp_path, monkeypatch):
    wrapped(tfnpu.layers).save(tmp_path / "model.keras")
    names = ["RNN", "SimpleRNN", "GRU", "LSTM"]
    classes = {f"tfnpu.layers>{name}": getattr(keras.layers, name) for name in names}
    for name in classes:
        monkeypatch.delitem(keras.utils.get_custom_objects(), name)
    loaded = keras.models.load_model(tmp_path / "model.keras", custom_objects=classes)
    assert type(loaded.layers[-1]) is keras.layers.LSTM
    assert "tfnpu" not in loaded.to_json()


@default_on("keras3")
def test_weights_are_read_as_from_kerass_layers(tmp_path):
    def read(layers, name):
        twins.forget_names()
        model = keras.Sequential(
            [
                keras.Input((None, DEPTH)),
                layers.GRU(UNITS, return_sequences=True, name="low"),
                layers.GRU(UNITS, return_sequences=True, name="high"),
                layers.LSTM(2, return_sequences=True),
                keras.layers.Bidirectional(layers.GRU(4, return_sequences=True), name="both"),
                layers.RNN(keras.layers.GRUCell(7), go_backwards=True, name="any"),
            ]
        )
        twins.randomize(model)
        (model.save_weights if "weights" in name else model.save)(str(tmp_path / name))
        return tfnpu.weights.read_all(tmp_path / name)

    names = ["model.h5", "model.keras", "model.weights.h5"]
    for name in names if compat.SAVES_KERAS_ARCHIVES else names[:1]:
        theirs, ours = read(keras.layers, name), read(tfnpu.layers, name)
        assert len(ours) >= 3
        assert [(g.name, g.backwards, g.notes) for g in ours] == [
            (g.name, g.backwards, g.notes) for g in theirs
        ]
        for one, other in zip(ours, theirs):
            (x,) = harness.random_arrays((STEPS, BATCH, one.depth))
            harness.assert_close(reference.run(one, x), reference.run(other, x), 0)
