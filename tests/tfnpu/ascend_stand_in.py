"""Huawei's fused ops and their gradient ops in NumPy, with the traps that their source shows.

- The GRU rounds both sides of each product to float16.
- The LSTM writes its gates only in training, and its gradient op knows no lengths.
- The gradient ops read the saved gates, and take a gradient for only the last step's state.
- TensorFlow knows no shape for the gates.
- With `strict`, they act as the oldest kernels: sizes are whole tiles, and no row may be short.
"""

import numpy as np
import tensorflow as tf

from tfnpu._src import compat, devices

DEFAULTS = {
    "cell_type": "LSTM",
    "direction": "UNIDIRECTIONAL",
    "cell_depth": 1,
    "use_peephole": False,
    "keep_prob": 1.0,
    "cell_clip": -1.0,
    "num_proj": 0,
    "time_major": True,
    "activation": "tanh",
    "reset_after": True,
}


def install(monkeypatch, strict=True):
    """Pretend that an NPU is in use. Returns the ops, which list their calls."""
    ops = Ops(strict)
    monkeypatch.setattr(devices, "npu_expected", lambda: True)
    monkeypatch.setattr(compat, "npu_ops", lambda: ops)
    return ops


class Ops:
    def __init__(self, strict=False):
        self.strict, self.calls = strict, []

    def dynamic_rnn_v2(self, x, w, b, init_h, init_c, **attributes):
        return self._lstm("DynamicRnnV2", x, w, b, _full(x), init_h, init_c, **attributes)

    def dynamic_rnn(self, x, w, b, seq_length, init_h, init_c, **attributes):
        return self._lstm("DynamicRnn", x, w, b, seq_length, init_h, init_c, **attributes)

    def _lstm(self, name, *inputs, forget_bias=0.0, is_training=True, **attributes):
        assert {"cell_type", "direction", "activation"} <= set(attributes)

        def kernel(x, w, b, lengths, h, c):
            assert h.shape == c.shape == (1, x.shape[1], len(b) // 4)
            self._check(x, h, lengths)
            results = lstm(x, w, b, lengths, h[0], c[0], forget_bias)
            return [*results[:3], *(gate * (1 if is_training else np.nan) for gate in results[3:])]

        shape = inputs[0].shape[:2].concatenate([_size(inputs[1], 1) // 4])
        return self._op(name, kernel, inputs, [shape] * 3 + [None] * 5, attributes)

    def dynamic_rnn_grad(self, *inputs, forget_bias=0.0, **attributes):
        assert {"cell_type", "direction"} <= set(attributes) and "activation" not in attributes
        x, w, b, _, h = inputs[:5]
        state = tf.TensorShape([1]).concatenate(h.shape)
        shapes = [w.shape, b.shape, x.shape, state, state]
        return self._op("DynamicRnnGrad", lstm_gradient, inputs, shapes, attributes)

    def dynamic_gru_v2(
        self, x, weight_input, weight_hidden, bias_input, bias_hidden, seq_length, init_h, **options
    ):
        assert {"direction", "activation"} <= set(options)
        order, _ = options.pop("gate_order"), options.pop("is_training", True)

        def kernel(*arrays):
            self._check(arrays[0], arrays[-1], arrays[-2])
            return gru(*arrays, order, rounded=_half)

        inputs = [x, weight_input, weight_hidden, bias_input, bias_hidden, seq_length, init_h]
        shape = x.shape[:2].concatenate([_size(weight_hidden, 0)])
        return self._op("DynamicGruV2", kernel, inputs, [shape] * 2 + [None] * 4, options)

    def dynamic_gru_v2_grad(self, *inputs, gate_order, **attributes):
        assert "direction" in attributes and "activation" not in attributes
        x, w, r, _, h = inputs[:5]
        shapes = [w.shape, r.shape, r.shape[1:], r.shape[1:], x.shape, h.shape]

        def kernel(*arrays):
            return gru_gradient(*arrays, gate_order)

        return self._op("DynamicGruV2Grad", kernel, inputs, shapes, attributes)

    def _check(self, x, h, lengths):
        assert np.isfinite(x).all(), "the first cards take no NaN"
        if self.strict:
            assert x.shape[-1] % 16 == h.shape[-1] % 16 == 0 and (lengths == len(x)).all()

    def _op(self, name, kernel, inputs, shapes, attributes):
        assert all(DEFAULTS[key] == value for key, value in attributes.items()), attributes
        inputs = [tf.convert_to_tensor(each) for each in inputs]
        (dtype,) = {each.dtype for each in inputs} - {tf.int32}
        assert dtype in (tf.float16, tf.float32)
        self.calls.append(name)

        def run(*arrays):
            wide = [each if each.dtype == np.int32 else each.astype(float) for each in arrays]
            return [each.astype(dtype.as_numpy_dtype) for each in kernel(*wide)]

        results = tf.numpy_function(run, inputs, [dtype] * len(shapes))
        for result, shape in zip(results, shapes):
            result.set_shape(shape)
        return tuple(results)


def lstm(x, w, b, lengths, h, c, forget_bias=0.0):
    """y, output_h, output_c, i, j, f, o and tanhc."""
    steps = []
    for time, inputs in enumerate(x):
        live = (time < lengths)[:, None]
        i, j, f, o = np.split(np.hstack([inputs, h]) @ w + b, 4, 1)
        i, j, f, o = _sigmoid(i), np.tanh(j), _sigmoid(f + forget_bias), _sigmoid(o)
        new_c = c * f + j * i
        y = live * o * np.tanh(new_c)
        h, c = y + ~live * h, live * new_c + ~live * c
        steps.append([y, h, c, i, j, f, o, np.tanh(new_c)])
    return list(map(np.stack, zip(*steps)))


def lstm_gradient(x, w, b, y, init_h, init_c, h, c, dy, dh, dc, *gates):
    assert init_h.shape == init_c.shape == dh.shape == dc.shape == y.shape[1:]
    dw, db, dx = np.zeros_like(w), np.zeros_like(b), np.zeros_like(x)
    for time in reversed(range(len(x))):
        i, j, f, o, tanhc = (gate[time] for gate in gates)
        old_h, old_c = (h[time - 1], c[time - 1]) if time else (init_h, init_c)
        dh = dh + dy[time]
        dc = dc + dh * o * (1 - tanhc**2)
        parts = [dc * j * i * (1 - i), dc * i * (1 - j**2), dc * old_c * f * (1 - f)]
        logits = np.hstack([*parts, dh * tanhc * o * (1 - o)])
        dw += np.hstack([x[time], old_h]).T @ logits
        db += logits.sum(0)
        dx[time], dh = np.split(logits @ w.T, [x.shape[2]], 1)
        dc = dc * f
    return dw, db, dx, dh[None], dc[None]


def gru(x, w, r, w_bias, r_bias, lengths, h, order, rounded=np.asarray):
    """y, output_h, update, reset, new and hidden_new."""
    steps = []
    for time, inputs in enumerate(x):
        live = (time < lengths)[:, None]
        a = dict(zip(order, np.split(rounded(inputs) @ rounded(w) + w_bias, 3, 1)))
        b = dict(zip(order, np.split(rounded(h) @ rounded(r) + r_bias, 3, 1)))
        update, reset = _sigmoid(a["z"] + b["z"]), _sigmoid(a["r"] + b["r"])
        new = np.tanh(a["h"] + reset * b["h"])
        h = live * (new + update * (h - new)) + ~live * h
        steps.append([h, h, update, reset, new, b["h"]])
    return list(map(np.stack, zip(*steps)))


def gru_gradient(x, w, r, y, init_h, h, dy, dh, update, reset, new, hidden_new, lengths, order):
    assert init_h.shape == dh.shape == y.shape[1:]
    dw, dr, dx = np.zeros_like(w), np.zeros_like(r), np.zeros_like(x)
    dw_bias, dr_bias = np.zeros((2, w.shape[1]))
    for time in reversed(range(len(x))):
        live, old = (time < lengths)[:, None], h[time - 1] if time else init_h
        z, s, n = update[time], reset[time], new[time]
        dh = dh + dy[time]
        d = {"z": live * dh * (old - n) * z * (1 - z), "h": live * dh * (1 - z) * (1 - n**2)}
        d["r"] = d["h"] * hidden_new[time] * s * (1 - s)
        a = np.hstack([d[gate] for gate in order])
        b = np.hstack([d[gate] * (s if gate == "h" else 1) for gate in order])
        dw, dr = dw + x[time].T @ a, dr + old.T @ b
        dw_bias, dr_bias = dw_bias + a.sum(0), dr_bias + b.sum(0)
        dx[time], dh = a @ w.T, dh * np.where(live, z, 1) + b @ r.T
    return dw, dr, dw_bias, dr_bias, dx, dh


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _half(x):
    return x.astype(np.float16).astype(float)


def _size(tensor, axis):
    return tensor.shape.as_list()[axis]


def _full(x):
    return tf.fill([tf.shape(x)[1]], tf.shape(x)[0])
