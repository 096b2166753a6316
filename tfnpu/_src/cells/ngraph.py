"""nGraph's `gru_cell`, which is OpenVINO's GRUCell-3, as a TensorFlow function."""

from __future__ import annotations

import math
from typing import Any, Sequence

import numpy as np
import tensorflow as tf

from .. import compat
from ..validation import whole_number
from .equations import Function, gru_step

_PLAIN_ACTIVATIONS = {"relu": tf.nn.relu, "sigmoid": tf.sigmoid, "tanh": tf.tanh}


@compat.skip_autograph
def gru_cell(
    X: Any,
    initial_hidden_state: Any,
    W: Any,
    R: Any,
    B: Any,
    hidden_size: int,
    activations: Sequence[str] | None = None,
    activations_alpha: Sequence[float] | None = None,
    activations_beta: Sequence[float] | None = None,
    clip: float = 0.0,
    linear_before_reset: bool = False,
    name: str | None = None,
) -> tf.Tensor:
    """One differentiable GRU step, with the signature and meaning of nGraph's `gru_cell`.

        z  = f(X Wz' + h Rz' + bz)
        r  = f(X Wr' + h Rr' + br)
        c  = g(X Wh' + (r * h) Rh' + bh)              by default
        c  = g(X Wh' + bWh + r * (h Rh' + bRh))       with `linear_before_reset`
        h' = (1 - z) * c + z * h

    >>> state = gru_cell(tf.ones([2, 3]), tf.zeros([2, 4]), tf.ones([12, 3]), tf.ones([12, 4]),
    ...                  tf.zeros([12]), hidden_size=4)
    >>> state.shape.as_list()
    [2, 4]

    Args:
        X: `[batch, depth]`. This and the next four may be tensors, variables or arrays. Arrays
            take the dtype of the tensors and variables, or else that of `X`.
        initial_hidden_state: `h`, `[batch, hidden_size]`.
        W: `[3 hidden_size, depth]`, in the order z, r, h.
        R: `[3 hidden_size, hidden_size]`, likewise.
        B: `[3 hidden_size]`, or with `linear_before_reset` `[4 hidden_size]`: bz, br, bWh, bRh.
            None means zeros.
        hidden_size: The width of the state.
        activations: `[f, g]`, each "relu", "sigmoid", "tanh" or "hardsigmoid". The default is
            sigmoid and tanh.
        activations_alpha: By position, the slope of a "hardsigmoid"; by default 0.2.
        activations_beta: By position, its offset; by default 0.5.
        clip: If positive, the bound on the arguments of f and g.
        linear_before_reset: Apply the reset gate after the state's projection, as cuDNN does.
        name: The name of the result's op.

    Returns:
        The new state, `[batch, hidden_size]`.

    Raises:
        ValueError: If a shape does not fit `hidden_size`, dtypes differ, or an activation is
            unknown.
    """
    units = whole_number("hidden_size", hidden_size, at_least=1)
    f, g = _activations(activations, activations_alpha, activations_beta, clip)
    biases = (4 if linear_before_reset else 3) * units
    with tf.name_scope(name or "gru_cell") as scope:
        x, h, w, r, b = _tensors(
            X=X,
            initial_hidden_state=initial_hidden_state,
            W=W,
            R=R,
            B=np.zeros(biases) if B is None else B,
        )
        batch, depth = _check_shape("X", x, [None, None], "[batch, depth]")
        _check_shape("initial_hidden_state", h, [batch, units], "[batch, hidden_size]")
        _check_shape("W", w, [3 * units, depth], "[3 * hidden_size, depth]")
        _check_shape("R", r, [3 * units, units], "[3 * hidden_size, hidden_size]")
        form = f"[{biases // units} * hidden_size] with linear_before_reset={linear_before_reset}"
        _check_shape("B", b, [biases], form)
        # Fails at run time on another batch size, which broadcasting would let through.
        h = tf.reshape(h, [tf.shape(x)[0] if batch is None else batch, units])

        (wz, wr, wh), (rz, rr, rh) = tf.split(w, 3), tf.split(r, 3)
        bz, br, bh, *state_bias = tf.split(b, biases // units)
        gate_logits = tf.concat(
            [_project(x, wr) + _project(h, rr) + br, _project(x, wz) + _project(h, rz) + bz], 1
        )
        from_state = _project(h, rh) + state_bias[0] if state_bias else lambda v: _project(v, rh)
        state = gru_step(h, gate_logits, _project(x, wh) + bh, from_state, f, g)
        return tf.identity(state, name=scope)


def _project(rows: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return tf.matmul(rows, kernel, transpose_b=True)


def _tensors(**values: Any) -> list[tf.Tensor]:
    def is_array(value: Any) -> bool:
        return isinstance(value, (np.ndarray, list, tuple))

    tensors = {name: tf.convert_to_tensor(v) for name, v in values.items() if not is_array(v)}
    dtypes = {name: tensor.dtype for name, tensor in tensors.items()}
    if not dtypes:
        dtype = tf.as_dtype(getattr(values["X"], "dtype", tf.float32))
        dtypes = {"X": dtype if dtype.is_floating else tf.float32}
    dtype, *others = set(dtypes.values())
    if others or not dtype.is_floating:
        found = ", ".join(f"`{name}` is {each.name}" for name, each in dtypes.items())
        raise ValueError(f"gru_cell needs one floating-point dtype, but {found}. Use tf.cast.")
    return [
        tensors[name] if name in tensors else tf.convert_to_tensor(value, dtype)
        for name, value in values.items()
    ]


def _check_shape(name: str, tensor: tf.Tensor, expected: list[Any], form: str) -> list[Any]:
    if not tensor.shape.is_compatible_with(expected):
        sizes = f", here {expected}" if any(expected) else ""
        raise ValueError(f"`{name}` must have the shape {form}{sizes}, but has {tensor.shape}.")
    return tensor.shape.merge_with(expected).as_list()


def _activations(
    names: Sequence[str] | None,
    alphas: Sequence[float] | None,
    betas: Sequence[float] | None,
    clip: float | None,
) -> list[Function]:
    names = ("sigmoid", "tanh") if names is None else names
    if isinstance(names, str) or len(names) < 2:
        raise ValueError(
            "`activations` must name two functions, for the gates and for the candidate, as in "
            f"['sigmoid', 'tanh'], but is {names!r}."
        )

    def parameter(values: Sequence[float] | None, position: int, default: float) -> float:
        return float(values[position]) if values is not None and position < len(values) else default

    return [
        _clipped(_activation(name, parameter(alphas, i, 0.2), parameter(betas, i, 0.5)), clip)
        for i, name in enumerate(names[:2])
    ]


def _activation(name: str, alpha: float, beta: float) -> Function:
    key = str(name).lower()
    if key == "hardsigmoid":
        return lambda value: tf.clip_by_value(alpha * value + beta, 0, 1)
    if key not in _PLAIN_ACTIVATIONS:
        raise ValueError(
            f"`activations` holds {name!r}. Use one of: relu, sigmoid, tanh, hardsigmoid."
        )
    return _PLAIN_ACTIVATIONS[key]


def _clipped(activation: Function, clip: float | None) -> Function:
    bound = float(clip or 0)
    if not 0 < bound < math.inf:
        return activation
    return lambda value: activation(tf.clip_by_value(value, -bound, bound))
