"""Conversions between `static_rnn`'s lists of steps and time-major tensors."""

from __future__ import annotations

from typing import Any, Iterable

import tensorflow as tf

from .. import compat

# Helper ops outside the cell's scope go under this name. Otherwise they would take names such as
# "Reshape_1" from the program's own ops, which it may fetch by name.
OWN_SCOPE = "tfnpu_steps"


@compat.skip_autograph
def stack_steps(steps: Iterable[Any]) -> Any:
    """Turn a list of T steps, each `[batch, ...]`, into one tensor `[T, batch, ...]`.

    Steps that are tuples, lists or dicts give the same structure, holding time-major tensors.

    >>> words, gaps = stack_steps([(tf.ones([2, 3]), tf.ones([2]))] * 5)
    >>> words.shape.as_list(), gaps.shape.as_list()
    ([5, 2, 3], [5, 2])

    Raises:
        TypeError: If `steps` is already a tensor.
        ValueError: If there are no steps, or they differ in structure, shape or dtype.
    """
    if tf.is_tensor(steps):
        raise TypeError(
            "`steps` must be a list of steps but is one tensor. Pass it to npu_dynamic_rnn as it "
            "is, with time_major=False if its first axis is the batch."
        )
    steps = list(steps)
    if not steps:
        raise ValueError("`steps` is empty, so the shape of a step is unknown.")
    with tf.name_scope(OWN_SCOPE):
        return tf.nest.map_structure(_stack, *steps, check_types=False)


def _stack(*leaves: Any) -> Any:
    tensors = [leaf for leaf in leaves if tf.is_tensor(leaf)]
    for before, leaf in zip(tensors, tensors[1:]):
        is_alike = leaf.dtype.base_dtype == before.dtype.base_dtype
        if not (is_alike and leaf.shape.is_compatible_with(before.shape)):
            raise ValueError(
                f"A loop needs steps of one shape and dtype, but a {before.dtype.name} step of "
                f"shape {before.shape} is followed by a {leaf.dtype.name} one of {leaf.shape}. Pad "
                "or cast the steps, or keep static_rnn here and mark it with `# noqa: NPU001`."
            )
    return tf.stack(leaves)


@compat.skip_autograph
def unstack_steps(outputs: Any) -> list[Any]:
    """Turn a tensor `[T, batch, ...]`, or a nest of them, into a list of T steps.

    >>> len(unstack_steps(tf.ones([5, 2, 3])))
    5

    Raises:
        ValueError: If T is not known statically, or differs within the nest.
    """
    leaves = [tf.convert_to_tensor(leaf) for leaf in tf.nest.flatten(outputs)]
    counts = {leaf.shape[:1].num_elements() for leaf in leaves}
    if len(counts) != 1 or None in counts:
        raise ValueError(
            "A list of steps needs one number of steps, known when the graph is built, but "
            f"`outputs` has the shapes {[str(leaf.shape) for leaf in leaves]}. Index the tensor "
            "instead, or give the inputs a static number of steps."
        )
    with tf.name_scope(OWN_SCOPE):
        columns = [tf.unstack(leaf) for leaf in leaves]
    return [tf.nest.pack_sequence_as(outputs, list(step)) for step in zip(*columns)]
