"""Huawei's `npu_ops.dropout`, on any device."""

from __future__ import annotations

import numbers
from typing import Any

import tensorflow as tf

from .. import compat, devices


@compat.skip_autograph
def dropout(
    x: Any, keep_prob: Any, noise_shape: Any = None, seed: Any = None, name: Any = None
) -> tf.Tensor:
    """Keep each element with the probability `keep_prob`, and divide those by it.

    On a card this is Huawei's op. Elsewhere it is TensorFlow's, which draws other masks.

    Raises:
        ValueError: If `x` is not floating-point, or `keep_prob` is a number outside (0, 1].
    """
    x = tf.convert_to_tensor(x, name="x")
    if not x.dtype.is_floating:
        raise ValueError(f"`x` must be floating-point, but is {x.dtype.name}. Cast it first.")
    if isinstance(keep_prob, numbers.Real):
        if not 0 < float(keep_prob) <= 1:
            raise ValueError(f"`keep_prob` must be above 0 and at most 1, but is {keep_prob}.")
        if keep_prob == 1:
            return x
    if devices.npu_expected() and not tf.executing_eagerly():  # Huawei's refuses eager code.
        return compat.npu_graph_ops().dropout(x, keep_prob, noise_shape, seed, name)
    rate = tf.cast(1 - keep_prob, x.dtype) if tf.is_tensor(keep_prob) else 1 - keep_prob
    return tf.compat.v2.nn.dropout(x, rate, noise_shape, seed, name)
