"""`tfnpu.GRU` against the cuDNN recordings, the equations and Keras's own GRU."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from tfnpu import GRU, weights
from tfnpu._src import compat
from tfnpu._src.weights import gates
from tfnpu._src.weights.model import Activation, Direction, GRUWeights

from .. import harness
from ..engines.test_cudnn_recordings import RECORDINGS, in_cell_layout
from ..weights import reference

keras = compat.keras
BATCH, STEPS, DEPTH, UNITS = 4, 6, 3, 5
LENGTHS = np.array([2, 6, 0, 3], np.int32)
(X,) = harness.random_arrays((BATCH, STEPS, DEPTH))


@pytest.fixture(autouse=True)
def new_keras_session():
    keras.backend.clear_session()


def values(tensors):
    if compat.runs_in_sessions():
        return harness.v1.keras.backend.get_session().run(tensors)
    return tf.nest.map_structure(np.asarray, tensors)


def expected(gru, x=X, h0=None, lengths=None):
    outputs, states = reference.run(gru, x.swapaxes(0, 1), h0, lengths)
    return [outputs.swapaxes(0, 1), *states]


@pytest.mark.parametrize("name", ["single", "ragged", "stacked_bidirectional"])
def test_matches_cudnn(name):
    recording = np.load(RECORDINGS / f"{name}.npz")
    suffixes = sorted(key[len("weight_ih") :] for key in recording if key.startswith("weight_ih"))
    kinds = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]
    cells = [Direction(*(recording[k + s].T for k in kinds)) for s in suffixes]
    layers = tuple(tuple(cells[i : i + 2]) for i in range(0, len(cells), 2))
    gru = gates.from_order(GRUWeights(layers), "pytorch")
    layer = GRU.from_weights(gru, return_sequences=True, return_state=True, time_major=True)

    def compute():
        y, *states = layer(x, initial_state=h0, lengths=tf.constant(recording["lengths"]))
        return y, tf.stack(states)

    def loss(results):
        y, hn = results
        return tf.reduce_sum(y * recording["dy"]) + tf.reduce_sum(hn * recording["dhn"])

    x, h0 = (tf.constant(recording[key].astype(np.float32)) for key in ("x", "h0"))
    actual = values(harness.gradients_of(compute, loss, [x, h0], lambda: layer.weights))
    recorded = [recording[key] for key in ("y", "hn", "grad_x", "grad_h0")]
    recorded += [in_cell_layout(recording, suffix, gradient=True) for suffix in suffixes]
    harness.assert_close(actual, recorded, 1e-5)


@pytest.mark.parametrize("options", [{"directions": 2}, {"backwards": True}])
def test_lengths_states_and_last_output(options):
    gru = reference.random_gru(DEPTH, UNITS, layers=2, **options)
    h0 = harness.random_arrays(*[(BATCH, UNITS)] * 2 * len(gru.layers[0]), seed=3)
    arguments = {"initial_state": [tf.constant(h) for h in h0], "lengths": tf.constant(LENGTHS)}
    whole = GRU.from_weights(gru, return_sequences=True, return_state=True)
    actual = values(whole(tf.constant(X), **arguments))
    harness.assert_close(actual, expected(gru, X, h0, LENGTHS))
    assert [result.shape for result in actual] == whole.compute_output_shape(X.shape)

    last = values(GRU.from_weights(gru)(tf.constant(X), **arguments))
    joined = np.concatenate(actual[-len(gru.layers[0]) :], 1)
    harness.assert_close(last, joined * (LENGTHS > 0)[:, None])


def test_masks_with_gaps_and_left_padding_match_keras_even_beside_a_state():
    gru = reference.random_gru(DEPTH, UNITS, directions=2)
    theirs = keras.layers.Bidirectional(
        keras.layers.GRU(
            UNITS,
            recurrent_activation="sigmoid",
            reset_after=True,
            return_sequences=True,
            return_state=True,
        )
    )
    ours = GRU.from_weights(gru, return_sequences=True, return_state=True)
    x, states = keras.Input((None, DEPTH)), [keras.Input((UNITS,)) for _ in range(2)]
    masked = keras.layers.Masking()(x)
    model = keras.Model([x, *states], ours(masked, initial_state=states))
    mask = np.array([[0, 0, 1, 1, 1, 1], [1, 0, 1, 0, 0, 1], [0] * 6, [1, 1, 1, 0, 0, 0]], bool)
    data = [X * mask[..., None], *harness.random_arrays((BATCH, UNITS), (BATCH, UNITS), seed=2)]

    inputs, *starts = map(tf.constant, data)
    results = theirs(inputs, initial_state=starts, mask=tf.constant(mask))
    theirs.set_weights([a for d in gru.layers[0] for a in (d[0], d[1], np.stack(d[2:]))])
    if not compat.runs_in_sessions():
        results = theirs(inputs, initial_state=starts, mask=tf.constant(mask))
    harness.assert_close(model.predict(data, verbose=0), values(list(results)))


def test_the_mask_passes_on_and_combines_with_lengths():
    gru = reference.random_gru(DEPTH, UNITS)
    x = X * (np.arange(STEPS) < 4)[:, None]
    masked = keras.layers.Masking()(tf.constant(x))
    outputs = GRU.from_weights(gru, return_sequences=True)(masked, lengths=tf.constant(LENGTHS))
    harness.assert_close(values(outputs), expected(gru, x, None, np.minimum(LENGTHS, 4))[0])
    assert list(values(outputs._keras_mask).sum(1)) == list(np.minimum(LENGTHS, 4))


def test_dropout_acts_only_between_layers_and_in_training():
    gru = reference.random_gru(DEPTH, UNITS, layers=2)
    layer = GRU.from_weights(gru, dropout=0.5, return_sequences=True, return_state=True)
    trained, inferred = (values(layer(tf.constant(X), training=on)) for on in (True, False))
    harness.assert_close(inferred, expected(gru))
    harness.assert_close(trained[1], inferred[1])
    assert trained[0].all()
    assert np.abs(trained[0] - inferred[0]).max() > 0.05


def test_starts_with_zero_biases_as_cudnn_gru_does():
    layer = GRU([7, UNITS], num_layers=2)
    layer.build((None, None, DEPTH))
    assert [bool(array.any()) for array in layer.get_weights()] == [1, 0, 1, 1, 0, 0] * 2
    assert layer.to_weights().units == (7, UNITS)


@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
def test_learns_under_fit(policy):
    if compat.TENSORFLOW_1 and policy != "float32":
        pytest.skip("TensorFlow 1.15 has no such policy")
    rng = np.random.RandomState(0)
    ids = rng.randint(1, 5, (32, STEPS)) * (np.arange(STEPS) < rng.randint(1, STEPS, (32, 1)))
    layer = GRU(8, 2, True, 0.1, seed=0, dtype=policy)
    embedding = keras.layers.Embedding(5, DEPTH, mask_zero=True)
    model = keras.Sequential([keras.Input((None,)), embedding, layer, keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.03), "mse")
    losses = model.fit(ids, ids[:, :1] - 2.5, batch_size=32, epochs=40, verbose=0).history["loss"]
    assert losses[-1] < 0.3 * losses[0]
    assert {array.dtype.name for array in layer.get_weights()} == {"float32"}
    assert tf.as_dtype(layer.output.dtype).name == policy.replace("mixed_", "")


def test_saved_models_load_in_a_new_process(tmp_path):
    gru = reference.random_gru(DEPTH, UNITS, layers=2, directions=2)
    initializer = keras.initializers.RandomNormal(stddev=0.3)
    layer = GRU.from_weights(gru, dropout=0.2, return_sequences=True, bias_initializer=initializer)
    x, lengths = keras.Input((None, DEPTH)), keras.Input((), dtype="int32")
    model = keras.Model([x, lengths], layer(x, lengths=lengths))
    names = ["model.h5", "model.keras"] if compat.KERAS_3 else ["model.h5"]
    names += [] if compat.KERAS_3 or compat.TENSORFLOW_1 else ["saved_model"]
    for name in names:
        model.save(str(tmp_path / name))
    np.savez(tmp_path / "data.npz", X, LENGTHS)
    script = (
        "import sys, numpy as np, tensorflow as tf, tfnpu\n"
        "data = list(np.load('data.npz').values())\n"
        "np.save('y', [tf.keras.models.load_model(n).predict(data) for n in sys.argv[1:]])"
    )
    subprocess.run([sys.executable, "-c", script, *names], cwd=tmp_path, check=True)
    for outputs in np.load(tmp_path / "y.npy"):
        harness.assert_close(outputs, expected(gru, X, None, LENGTHS)[0])


@pytest.mark.parametrize("name", ["gru.ckpt", "gru.onnx", "gru.pt", "gru.safetensors", "gru.h5"])
def test_goes_through_a_weights_file(name, tmp_path):
    library = {"gru.onnx": "onnx", "gru.pt": "torch", "gru.safetensors": "safetensors"}.get(name)
    if library:
        pytest.importorskip(library)
    gru = reference.random_gru(DEPTH, UNITS, layers=2, directions=2)
    weights.write(GRU.from_weights(gru).to_weights(), tmp_path / name)
    layer = GRU.from_weights(tmp_path / name, return_sequences=True, engine="unroll")
    harness.assert_close(values(layer(tf.constant(X))), expected(gru)[0], 1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reset_after": False}, "reset gate before"),
        ({"clip": 3.0}, "clipped at 3"),
        ({"activations": (Activation("sigmoid"), Activation("relu"))}, "relu"),
    ],
)
def test_refuses_another_variant(options, message):
    with pytest.raises(weights.WeightsError, match=message):
        GRU.from_weights(reference.random_gru(**options))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: GRU(0), "`units` must be a whole number"),
        (lambda: GRU([3, 4]), "lists 2 widths.*`num_layers` is 1"),
        (lambda: GRU(3, 2, dropout=1), "`dropout` must be"),
        (lambda: GRU(3, engine="quick"), "`engine` is 'quick'"),
        (lambda: GRU(3, bidirectional=True, reverse=True), "Choose one"),
        (
            lambda: GRU(3)(tf.constant(X[0])),
            r"`inputs` must have the shape \[batch, steps, depth\]",
        ),
        (
            lambda: GRU(3, 2)(tf.constant(X), initial_state=tf.ones([BATCH, 3])),
            "one state for each",
        ),
        (lambda: GRU(3)(tf.constant(X), mask=tf.ones([STEPS, BATCH], bool)), "`mask` must have"),
        (lambda: GRU(3).to_weights(), "no weights yet"),
    ],
)
def test_errors_name_the_argument(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_dropout_with_one_layer_warns():
    with pytest.warns(UserWarning, match="between layers"):
        GRU(3, dropout=0.5)
