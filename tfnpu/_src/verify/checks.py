"""Adds a check to the script's call, which compares the two forms each time that it runs."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
import tensorflow as tf

from . import copies, differences
from .findings import NUMBERS_DIFFER, Finding, Site

_UNREPEATABLE = (
    "the cell gives other numbers each time that it is run. If Python in its step causes that, "
    'pass engine="unroll"'
)


def attach(
    results: Any, comparison: copies.Comparison, site: Site, on_run: Callable[[Finding], None]
) -> Any:
    """Make `results` depend on the comparison, which passes its finding to `on_run`."""
    forms = {name: form.groups for name, form in comparison.forms.items()}
    places = [(n, g, name) for n, form in forms.items() for g in form for name in form[g]]
    tensors = [forms[n][group][name] for n, group, name in places]
    epsilon = max(
        (differences.EPSILONS.get(tensor.dtype.name, 0.0) for tensor in tensors), default=0.0
    )

    def judge(left_out: Any, *values: Any) -> Any:
        arrays: dict[str, differences.Arrays] = {n: {g: {} for g in forms[n]} for n in forms}
        for (n, group, name), value in zip(places, values):
            arrays[n][group][name] = value
        if arrays:
            on_run(_judge(site, arrays, epsilon, int(left_out), comparison.unchecked))
        else:
            on_run(Finding(site, unchecked=comparison.unchecked))
        return np.float32(1)

    values = [tf.constant(0) + comparison.steps_left_out, *map(_for_numpy, tensors)]
    if tf.executing_eagerly():
        judge(*(value.numpy() for value in values))
        return results
    with tf.device("/cpu:0"):
        one = tf.stop_gradient(tf.numpy_function(judge, values, tf.float32))
    one.set_shape([])
    return tf.nest.map_structure(lambda leaf: _depending_on(one, leaf), results)


def _for_numpy(tensor: tf.Tensor) -> tf.Tensor:
    return tf.stop_gradient(tf.cast(tensor, tf.float32) if tensor.dtype == tf.bfloat16 else tensor)


def _depending_on(one: tf.Tensor, leaf: Any) -> Any:
    if not isinstance(leaf, tf.Tensor):
        return leaf
    if leaf.dtype.is_floating:
        # Multiplying by one makes the gradient wait too, which a control dependency would not. So
        # no training step can skip the comparison, or update the weights while it reads them.
        return leaf * tf.cast(one, leaf.dtype)
    with tf.control_dependencies([one]):
        return tf.identity(leaf)


def _judge(
    site: Site, arrays: dict[str, differences.Arrays], epsilon: float, left_out: int, unchecked: str
) -> Finding:
    def repeats(form: str, original: str) -> bool:
        again = arrays.get(form)
        return not again or differences.measure(again, arrays[original], epsilon).within_rounding

    if not repeats("unrolled again", "unrolled"):
        return Finding(site, unchecked=_UNREPEATABLE)
    found = differences.measure(arrays["loop"], arrays["unrolled"], epsilon)
    if not found.within_rounding:
        return Finding(site, largest=found.largest, difference=NUMBERS_DIFFER)
    if not found.finite:
        return Finding(site, unchecked="both forms give NaN or infinity")
    if not any(map(np.size, arrays["unrolled"]["outputs"].values())):
        return Finding(site, unchecked="it ran on an empty batch")
    if left_out:
        unchecked = (
            "the graph does not know the number of steps, so only the first "
            f"{copies.STEPS_IF_UNKNOWN} of a longer run were compared"
        )
    elif not repeats("own", "loop"):
        # The copies agree with each other but not with the script's call. Hidden state, such as a
        # step counter, may have moved on so far that it no longer affects them.
        return Finding(site, unchecked=_UNREPEATABLE)
    return Finding(site, largest=found.largest, agreed=not unchecked, unchecked=unchecked)
