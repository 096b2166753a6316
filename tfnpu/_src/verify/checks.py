"""Has a comparison judged each time that the script's own call runs."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
import tensorflow as tf

from . import copies, differences
from .findings import NUMBERS_DIFFER, Finding, Site

_EPSILONS = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23, "float64": 2.0**-52}


def attach(
    results: Any, comparison: copies.Comparison, site: Site, on_run: Callable[[Finding], None]
) -> Any:
    """The script's `results`, made to wait for the comparison, whose finding goes to `on_run`."""
    forms = [form.groups for form in comparison.forms]
    places = [(n, g, name) for n, form in enumerate(forms) for g in form for name in form[g]]
    tensors = [forms[n][group][name] for n, group, name in places]
    epsilon = max((_EPSILONS.get(tensor.dtype.name, 0.0) for tensor in tensors), default=0.0)

    def judge(left_out: Any, *values: Any) -> Any:
        arrays: list[differences.Arrays] = [{group: {} for group in form} for form in forms]
        for (n, group, name), value in zip(places, values):
            arrays[n][group][name] = value
        if arrays:
            on_run(_judge(site, arrays, epsilon, int(left_out)))
        else:
            on_run(Finding(site, unchecked=comparison.unchecked))
        return np.float32(1)

    values = [tf.constant(0) + comparison.steps_left_out, *map(_for_numpy, tensors)]
    if tf.executing_eagerly():
        judge(*(value.numpy() for value in values))
        return results
    with tf.device("/cpu:0"):
        one = tf.stop_gradient(tf.compat.v1.py_func(judge, values, tf.float32))
    one.set_shape([])
    return tf.nest.map_structure(lambda leaf: _after(one, leaf), results)


def _for_numpy(tensor: tf.Tensor) -> tf.Tensor:
    return tf.stop_gradient(tf.cast(tensor, tf.float32) if tensor.dtype == tf.bfloat16 else tensor)


def _after(one: tf.Tensor, leaf: Any) -> Any:
    if not isinstance(leaf, tf.Tensor):
        return leaf
    if leaf.dtype.is_floating:
        # Unlike a control dependency, a product also holds back the gradient. So no training step
        # can skip the comparison, or change the weights while it reads them.
        return leaf * tf.cast(one, leaf.dtype)
    with tf.control_dependencies([one]):
        return tf.identity(leaf)


def _judge(site: Site, arrays: list[differences.Arrays], epsilon: float, left_out: int) -> Finding:
    loop, unrolled, *repeats = arrays
    if not all(differences.measure(again, unrolled, epsilon).within_rounding for again in repeats):
        reason = "the cell gives other numbers each time that it is unrolled"
        return Finding(site, unchecked=reason)
    found = differences.measure(loop, unrolled, epsilon)
    if not found.within_rounding:
        return Finding(site, largest=found.largest, difference=NUMBERS_DIFFER)
    if not found.finite:
        return Finding(site, unchecked="both forms give NaN or infinity")
    if not np.size(next(iter(unrolled["outputs"].values()), ())):
        return Finding(site, unchecked="it ran on an empty batch")
    if left_out:
        reason = (
            "the graph does not know the number of steps, so only the first "
            f"{copies.STEPS_IF_UNKNOWN} of a longer run were compared"
        )
        return Finding(site, largest=found.largest, unchecked=reason)
    return Finding(site, largest=found.largest, agreed=True)
