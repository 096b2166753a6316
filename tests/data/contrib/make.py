"""Record what tf.contrib computes. Run on TensorFlow 1.15: python -m tests.data.contrib.make

The checkpoint is written by the original cuDNN layers and their saveables. Two of their ops, which
join cuDNN's matrices and biases into its buffer and take them out, need a GPU. They are replaced by
the order that cuDNN has in tests/data/cudnn. The outputs are those of the original compatible
cells, which restore the checkpoint.
"""

from unittest import mock

import numpy as np
import tensorflow as tf

from tests.tfnpu.successors import cases, cudnn_model, recordings

CHECKPOINT = str(recordings.FOLDER / "cudnn.ckpt")
SOFT = tf.ConfigProto(allow_soft_placement=True)


def record_cases():
    arrays = {
        f"{name}/{part}": array
        for name, case in cases.CASES.items()
        for part, array in recordings.flattened(cases.observe(lambda: case(tf.contrib))).items()
    }
    np.savez_compressed(recordings.FOLDER / "cases.npz", **arrays)


def to_buffer(weights, biases, **_):
    return tf.concat([tf.reshape(part, [-1]) for part in [*weights, *biases]], 0)


def from_buffer(params, num_params, num_layers, num_units, input_size, direction, **_):
    directions = 2 if direction == "bidirectional" else 1
    gates = num_params // (2 * num_layers * directions)
    depths = [input_size] * directions + [directions * num_units] * directions * (num_layers - 1)
    widths = [width for depth in depths for width in [depth] * gates + [num_units] * gates]
    parts = tf.split(params, [num_units * width for width in widths] + [num_units] * num_params)
    return [tf.reshape(part, [num_units, -1]) for part in parts[:num_params]], parts[num_params:]


def write_checkpoint():
    from tensorflow.python.ops import gen_cudnn_rnn_ops as ops

    with tf.Graph().as_default(), tf.Session(config=SOFT) as session, mock.patch.multiple(
        ops, cudnn_rnn_canonical_to_params=to_buffer, cudnn_rnn_params_to_canonical=from_buffer
    ):
        layers, train = cudnn_model.build(tf.contrib.cudnn_rnn)
        arrays = {f"{scope}/attributes": cudnn_model.attributes(l) for scope, l in layers.items()}
        ones = cases.highest_draws(session.graph)
        for scope, layer in layers.items():
            arrays[f"{scope}/start"] = session.run(layer.kernel.initial_value, ones)
        session.run(tf.global_variables_initializer())
        for scope, layer in layers.items():
            layer.kernel.load(cases.values_for(scope, arrays[f"{scope}/start"].shape), session)
        session.run(train)
        tf.train.Saver().save(session, CHECKPOINT, write_meta_graph=False, write_state=False)
        session.run(train)
        arrays["lstm/after_next_step"] = session.run(layers["lstm"].kernel)
    return layers, arrays


def run_compatible_cells(scope, layer):
    """The outputs, and the state's parts in the layer's order."""
    is_lstm, rnn = layer.rnn_mode == "lstm", tf.contrib.rnn
    cell = getattr(tf.contrib.cudnn_rnn, f"CudnnCompatible{layer.rnn_mode.upper()}Cell")
    x, state = tf.nest.map_structure(tf.constant, cudnn_model.inputs_for(layer))
    rows = zip(*map(tf.unstack, state))
    starts = [rnn.LSTMStateTuple(h=row[0], c=row[1]) if is_lstm else row[0] for row in rows]
    cells = [cell(layer.num_units) for _ in starts]
    options = {"sequence_length": cases.LENGTHS, "time_major": True}
    with tf.variable_scope(layer.scope_name if scope in cudnn_model.BUILT_BY_A_CALL else scope):
        if layer.num_dirs == 1:
            stack = rnn.MultiRNNCell(cells)
            y, ends = tf.nn.dynamic_rnn(stack, x, initial_state=tuple(starts), **options)
        else:
            y, forward, backward = rnn.stack_bidirectional_dynamic_rnn(
                cells[::2], cells[1::2], x, starts[::2], starts[1::2], **options
            )
            ends = [end for pair in zip(forward, backward) for end in pair]
    parts = [[end.h for end in ends], [end.c for end in ends]] if is_lstm else [ends]
    return y, tf.stack([tf.stack(part) for part in parts])


def record_cudnn():
    layers, arrays = write_checkpoint()
    for scope, layer in layers.items():
        with tf.Graph().as_default(), tf.Session() as session:
            results = run_compatible_cells(scope, layer)
            tf.train.Saver().restore(session, CHECKPOINT)
            arrays[f"{scope}/outputs"], arrays[f"{scope}/state"] = session.run(results)
    np.savez_compressed(recordings.FOLDER / "cudnn.npz", **arrays)


record_cases()
record_cudnn()
