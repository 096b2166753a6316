"""cuDNN's two GRU kernels in plain ops, with the worst behaviour that the engine has to survive.

They refuse empty rows and NaN, write NaN past the end of each row, and give the right gradient
only once for each reserve space.
"""

import numpy as np
import tensorflow as tf


def install(monkeypatch):
    """Let engine="cudnn" run on the CPU."""
    pretend_gpu(monkeypatch)
    monkeypatch.setattr(tf.raw_ops, "CudnnRNNV3", forward)
    monkeypatch.setattr(tf.raw_ops, "CudnnRNNBackpropV3", backward)


def pretend_gpu(monkeypatch):
    monkeypatch.setattr(tf.config.experimental, "get_visible_devices", lambda kind=None: [kind])
    monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: True)


def forward(*, input, input_h, input_c, params, sequence_lengths, **options):
    assert options == {"rnn_mode": "gru", "is_training": True, "time_major": True}
    outputs, state = _traced_gru(input, input_h, params, sequence_lengths)
    nothing = tf.zeros([], input.dtype)
    reserve_space = tf.raw_ops.Empty(shape=[1], dtype=input.dtype, init=True)
    return _spoil(outputs, sequence_lengths), state, nothing, reserve_space, tf.zeros([0], tf.int8)


def backward(*, input, input_h, input_c, params, sequence_lengths, rnn_mode, time_major, **rest):
    assert (rnn_mode, time_major) == ("gru", True)
    # This op writes into the memory of its argument, as cuDNN does.
    uses = tf.raw_ops.InplaceAdd(x=rest["reserve_space"], i=[0], v=tf.ones([1], input.dtype))
    upstream = [uses * rest["output_backprop"], rest["output_h_backprop"]]
    d_input, d_h, d_params = _derive([input, input_h, params], sequence_lengths, upstream)
    return _spoil(d_input, sequence_lengths), d_h, tf.zeros_like(input_c), d_params


def _gru(inputs, first, params, lengths):
    depth, units = inputs.shape.as_list()[-1], first.shape.as_list()[-1]
    finite = tf.reduce_all(tf.math.is_finite(tf.cast(inputs, tf.float32)))
    checks = [
        tf.debugging.Assert(tf.reduce_all(lengths > 0), ["an empty row"]),
        tf.debugging.Assert(tf.reduce_all(lengths <= tf.shape(inputs)[0]), ["too long a row"]),
        tf.debugging.Assert(finite, ["inputs that are not finite"]),
    ]
    with tf.control_dependencies(checks):
        parts = tf.split(params, [units * depth] * 3 + [units * units] * 3 + [units] * 6)

    def project(values, index):
        matrix = tf.reshape(parts[index], [units, -1])
        return tf.matmul(values, matrix, transpose_b=True) + parts[6 + index]

    def step(h, time):
        x = inputs[time]
        reset = tf.sigmoid(project(x, 0) + project(h, 3))
        update = tf.sigmoid(project(x, 1) + project(h, 4))
        candidate = tf.tanh(project(x, 2) + reset * project(h, 5))
        new = tf.compat.v1.where(time < lengths, (1 - update) * candidate + update * h, h)
        new.set_shape(h.shape)
        return new

    outputs = tf.scan(step, tf.range(tf.shape(inputs)[0]), first[0])
    return outputs, outputs[-1:]


# Shared by all calls, so that shapes that were seen before are not traced again.
_traced_gru = tf.function(_gru, autograph=False)


@tf.function(autograph=False)
def _derive(sources, lengths, upstream):
    return tf.gradients(list(_gru(*sources, lengths)), sources, upstream)


def _spoil(values, lengths):
    valid = tf.range(tf.shape(values)[0])[:, None] < lengths
    return values + tf.cast(tf.compat.v2.where(valid, 0.0, np.nan), values.dtype)[:, :, None]
