"""A call's results with their gradients, whether or not the script takes any."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any, Callable

import tensorflow as tf

from .. import compat
from .request import Request

# The ops that may lie between a variable and an op that uses it, in a session's graph.
_READS = {"Identity", "ReadVariableOp", "ConcatV2", "Cast"}


@dataclasses.dataclass
class Results:
    """Tensors by group ("outputs", "states", "gradients") and by name within it."""

    groups: dict[str, dict[Any, tf.Tensor]]
    gradient_error: Exception | None = None


def values_of(returned: Any) -> Results:
    """What a call returned, with no gradients."""
    outputs, *states = returned
    return Results({"outputs": _numbered(outputs), "states": _numbered(states)})


def results_of(compute: Callable[[Request], Any], request: Request) -> Results:
    """Run `compute`, and differentiate a fixed random sum of its results."""
    # New tensors, so that no gradient goes on into the rest of the script's graph.
    inputs, *starts = sources = [
        None if nest is None else tf.nest.map_structure(_detached, nest)
        for nest in (request.inputs, *request.initial_states)
    ]
    request = dataclasses.replace(request, inputs=inputs, initial_states=tuple(starts))
    leaves = [x for x in tf.nest.flatten(sources) if tf.is_tensor(x) and x.dtype.is_floating]
    graph = tf.compat.v1.get_default_graph()
    tape = tf.GradientTape() if tf.executing_eagerly() or graph.building_function else None
    ops_before = 0 if tape else len(graph.get_operations())

    with tape or contextlib.nullcontext():
        if tape:
            tape.watch(leaves)
        results = values_of(compute(request))
        ends = [end for group in results.groups.values() for end in group.values()]
        terms = [_random_sum(end, n) for n, end in enumerate(ends) if end.dtype.is_floating]
        total = tf.add_n([tf.zeros([]), *terms])

    weights = tape.watched_variables() if tape else _weights_read_since(ops_before)
    named = {("input", n): leaf for n, leaf in enumerate(leaves)}
    named.update({("weight", id(w)): w for w in weights if w.dtype.is_floating})
    try:
        differentiate = tape.gradient if tape else tf.gradients
        found = differentiate(total, list(named.values())) if named else []
    except Exception as error:  # The script may take no gradient, so its cell need have none.
        results.gradient_error = error
    else:
        results.groups["gradients"] = {
            name: tf.convert_to_tensor(gradient)
            for name, gradient in zip(named, found)
            if gradient is not None
        }
    return results


def reaches_weights() -> bool:
    """Whether gradients can reach the weights. From inside v1 control flow they cannot."""
    in_function = tf.compat.v1.get_default_graph().building_function
    return tf.executing_eagerly() or in_function or compat.building_session_graph()


def _detached(leaf: Any) -> Any:
    if isinstance(leaf, (int, float)):  # static_rnn hands it to the cell as it is.
        return leaf
    return tf.identity(tf.stop_gradient(tf.convert_to_tensor(leaf)))


def _numbered(nest: Any) -> dict[Any, tf.Tensor]:
    leaves = [leaf for leaf in tf.nest.flatten(nest) if not isinstance(leaf, tf.TensorArray)]
    return dict(enumerate(map(tf.convert_to_tensor, leaves)))


def _random_sum(tensor: tf.Tensor, seed: int) -> tf.Tensor:
    """Uneven weights, so that errors cannot cancel out as they would in a plain sum."""
    weights = tf.random.stateless_uniform(tf.shape(tensor), [seed, 0], -1, 1)
    return tf.reduce_sum(tf.cast(tensor, tf.float32) * weights)


def _weights_read_since(ops_before: int) -> list[Any]:
    """The trainable variables that are read by the ops after the graph's first `ops_before`."""
    if not reaches_weights():
        return []
    new = tf.compat.v1.get_default_graph().get_operations()[ops_before:]
    reached, pending = set(new), list(new)
    while pending:
        for source in {tensor.op for tensor in pending.pop().inputs} - reached:
            reached.add(source)
            if source.type in _READS:
                pending.append(source)
    return [weight for weight in tf.compat.v1.trainable_variables() if weight.op in reached]
