"""`CudnnGRU` and `CudnnLSTM` against the original's checkpoint, cuDNN's numbers and PyTorch."""

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import default_on, marked, thorough
from tfnpu._src.successors.cudnn_layout import LSTMLayout
from tfnpu.contrib import cudnn_rnn

from .. import harness
from . import cases, cudnn_model, recordings
from .cases import BATCH, DEPTH, STEPS, UNITS

v1 = tf.compat.v1
CHECKPOINT = str(recordings.FOLDER / "cudnn.ckpt")
RECORDED = dict(np.load(recordings.FOLDER / "cudnn.npz"))


@pytest.fixture
def session():
    if harness.compat.KERAS_3:
        pytest.skip("Keras 3 has no TF1 layers")
    with cases.tf1_graph(), cases.session() as session:
        yield session


def tensors_in(path):
    reader = tf.train.load_checkpoint(path)
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def built(scope, **scope_options):
    return cudnn_model.built(cudnn_rnn, scope, **scope_options)


def test_a_default_saver_resumes_the_original_and_writes_the_same(session, tmp_path):
    layers, train = cudnn_model.build(cudnn_rnn)
    starts = {scope: layer.kernel.initial_value for scope, layer in layers.items()}
    for scope, start in session.run(starts, cases.highest_draws(session.graph)).items():
        assert cudnn_model.attributes(layers[scope]) == RECORDED[f"{scope}/attributes"]
        harness.assert_close(start, RECORDED[f"{scope}/start"])
    saver = v1.train.Saver()
    saver.restore(session, CHECKPOINT)
    path = saver.save(session, str(tmp_path / "again"), write_meta_graph=False)
    np.testing.assert_equal(tensors_in(path), tensors_in(CHECKPOINT))
    session.run(train)
    harness.assert_close(session.run(layers["lstm"].kernel), RECORDED["lstm/after_next_step"])


@pytest.mark.parametrize(
    "scope",
    marked(
        cudnn_model.LAYERS,
        {
            "gru": default_on("tf26"),
            "gru_both": thorough,
            "lstm": default_on("tf115"),
            "lstm_both": default_on("tf_keras"),
        },
    ),
)
def test_the_saveable_alone_gives_the_results_of_the_compatible_cells(session, scope):
    layer = built(scope)
    x, state = cudnn_model.inputs_for(layer)
    unknown = v1.placeholder_with_default(x, [None, None, DEPTH])
    results = layer(unknown, state, cases.LENGTHS)
    v1.train.Saver([layer.saveable]).restore(session, CHECKPOINT)
    expected = RECORDED[f"{scope}/outputs"], tuple(RECORDED[f"{scope}/state"])
    harness.assert_close(session.run(results), expected)


@pytest.mark.parametrize("use_resource", [False, True])
@default_on("tf115", "tf_keras")
def test_a_buffer_in_another_order_gives_way_to_the_cells_weights(session, tmp_path, use_resource):
    layer, stored = built("gru", use_resource=use_resource), tensors_in(CHECKPOINT)
    stored[layer.kernel.op.name] = stored[layer.kernel.op.name][::-1]
    path, names = str(tmp_path / "other"), list(stored)
    session.run(
        tf.raw_ops.SaveV2(
            prefix=path,
            tensor_names=names,
            shape_and_slices=[""] * len(names),
            tensors=[*stored.values()],
        )
    )
    v1.train.Saver(sharded=True).restore(session, path)
    for spec in layer.saveable.specs:
        np.testing.assert_array_equal(session.run(spec.tensor), stored[spec.name])


def test_reuse_shares_the_variable_and_a_meta_graph_loads(session):
    first = built("lstm", reuse=v1.AUTO_REUSE)
    assert built("lstm", reuse=True).kernel is first.kernel
    assert v1.get_collection(v1.GraphKeys.SAVEABLE_OBJECTS) == [first.saveable]
    meta_graph = v1.train.Saver().export_meta_graph()
    with tf.Graph().as_default(), cases.session() as other:
        v1.train.import_meta_graph(meta_graph).restore(other, CHECKPOINT)
        restored = other.run(first.kernel.name)
    np.testing.assert_array_equal(restored, tensors_in(CHECKPOINT)[first.kernel.op.name])


def test_a_custom_getter_may_cast_the_variable(session):
    def as_double(getter, *args, **options):
        return tf.cast(getter(*args, **{**options, "dtype": tf.float32}), tf.float64)

    with v1.variable_scope("lstm", custom_getter=as_double):
        layer = cudnn_rnn.CudnnLSTM(1, 3, dtype=tf.float64)
        layer.build([None, None, DEPTH])
    v1.train.Saver().restore(session, CHECKPOINT)
    expected = tensors_in(CHECKPOINT)["lstm/cudnn_lstm/opaque_kernel"]
    np.testing.assert_array_equal(session.run(layer.kernel), expected)


@pytest.mark.parametrize(
    "name",
    marked(
        ["single", "ragged", "stacked_bidirectional"],
        {
            "single": default_on("tf26"),
            "ragged": default_on("tf115"),
            "stacked_bidirectional": default_on("tf_keras"),
        },
    ),
)
def test_results_and_gradients_are_cudnns(session, name):
    case = np.load(recordings.FOLDER.parent / "cudnn" / f"{name}.npz")
    both = "weight_ih_l0_reverse" in case
    directions = ["", "_reverse"][: 1 + both]
    count, units = len(case["h0"]) // len(directions), case["h0"].shape[2]
    direction = "bidirectional" if both else "unidirectional"
    layer = cudnn_rnn.CudnnGRU(count, units, direction=direction, dtype=tf.float64)
    x, h0 = tf.constant(case["x"]), tf.constant(case["h0"])
    y, (hn,) = layer(x, (h0,), case["lengths"])
    gradients = tf.gradients([y, hn], [x, h0, layer.kernel], [case["dy"], case["dhn"]])
    session.run(layer.kernel.initializer, {layer.kernel.initializer.inputs[1]: case["opaque"]})
    of_buffer = [
        case[f"grad_{kind}_{side}_l{n}{suffix}"].ravel()
        for kind in ("weight", "bias")
        for n in range(count)
        for suffix in directions
        for side in ("ih", "hh")
    ]
    expected = [*(case[key] for key in ("y", "hn", "grad_x", "grad_h0")), np.concatenate(of_buffer)]
    harness.assert_close(session.run([y, hn, *gradients]), expected, 1e-10)


@default_on("keras3")
def test_the_lstms_buffer_and_equations_are_pytorchs():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    theirs = torch.nn.LSTMCell(DEPTH, UNITS)
    x, h, c = harness.random_arrays((BATCH, DEPTH), (BATCH, UNITS), (BATCH, UNITS))
    expected = theirs(torch.tensor(x), (torch.tensor(h), torch.tensor(c)))
    buffer = torch.nn.utils.parameters_to_vector(theirs.parameters()).detach().numpy()
    (weights,) = LSTMLayout(1, 1, DEPTH, UNITS).unpack(buffer)
    harness.assert_close(
        weights.step(x, (c, h))[::-1], [part.detach().numpy() for part in expected]
    )


@default_on("tf115")
def test_batch_major_states_are_reshaped_as_the_original_op_does(session):
    layer = built("gru")
    x, (h,) = cudnn_model.inputs_for(layer)
    with pytest.warns(UserWarning, match="Reshape a state"):
        results = layer(x.swapaxes(0, 1), (h.reshape(BATCH, 2, -1),), cases.LENGTHS, False)
    v1.train.Saver().restore(session, CHECKPOINT)
    expected = RECORDED["gru/outputs"].swapaxes(0, 1), RECORDED["gru/state"].reshape(BATCH, 2, -1)
    harness.assert_close(session.run(results), expected)


@default_on("tf26")
def test_dropout_is_between_the_layers_and_only_in_training(session):
    # With these weights a layer's output is tanh(input) / 2, unit by unit.
    gate = iter([0, 0, 1, 0, 0, 0] * 2)
    layer = cudnn_rnn.CudnnGRU(
        2, 40, dropout=0.25, seed=1, kernel_initializer=lambda s, dtype: next(gate) * tf.eye(40)
    )
    x, flag = tf.ones([1, 50, 40]), v1.placeholder(tf.bool, [])
    by_default, never, fed = layer(x)[0], layer(x, training=False)[0], layer(x, training=flag)[0]
    session.run(layer.kernel.initializer)
    between = np.tanh(1) / 2
    for y in session.run([never, fed], {flag: False}):
        np.testing.assert_allclose(y, np.tanh(between) / 2, 1e-5)
    for y in session.run([by_default, fed], {flag: True}):
        np.testing.assert_allclose(y[y != 0], np.tanh(between / 0.75) / 2, 1e-5)
        assert abs((y == 0).mean() - 0.25) < 0.04


@pytest.mark.parametrize(
    "options",
    [{"input_mode": "skip_input"}, {"direction": "up"}, {"dtype": tf.int32}, {"dropout": 1}],
)
def test_an_unsupported_option_is_refused_by_name(session, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        cudnn_rnn.CudnnLSTM(1, UNITS, **options)


def test_bad_calls(session):
    layer, x = cudnn_rnn.CudnnLSTM(1, UNITS), tf.ones([STEPS, BATCH, DEPTH])
    swapped = tf.ones([BATCH, 1, UNITS])
    with pytest.raises(TypeError, match=r"a tuple \(h, c"):
        layer(x, (swapped,))
    with pytest.raises(ValueError, match=r"must have the shape \(1, 3, 5\)"):
        layer(x, (swapped, swapped))
    with pytest.raises(ValueError, match="partitioner"):
        built("gru", partitioner=v1.fixed_size_partitioner(2))


def test_the_originals_object_based_checkpoint_is_refused(session, tmp_path):
    original = tf.train.Checkpoint(**{"cell-0": tf.train.Checkpoint(bias=tf.Variable(1.0))})
    session.run(v1.global_variables_initializer())
    path = v1.train.Checkpoint(layer=original).write(str(tmp_path / "objects"), session)
    with pytest.raises(NotImplementedError, match="object-based"):
        v1.train.Checkpoint(layer=built("lstm")).restore(path)
