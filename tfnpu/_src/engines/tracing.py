"""Traces a GRU pass once for all numbers of steps and rows."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow as tf

from .gru_passes import Operands


def traced_once(gru_pass: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`gru_pass` as a `tf.function` that is traced again only for another dtype or width.

    As a function, its loop is also a single op to whatever control flow surrounds it.
    """
    functions: dict[Any, Callable[..., Any]] = {}

    def call(operands: Operands, counts: tf.Tensor, *records: Any) -> Any:
        arguments = (operands, counts, *records)
        specs = (
            *map(_with_any_rows, operands[:2]),
            *(tf.TensorSpec(weight.shape, weight.dtype) for weight in operands[2:]),
            *map(_with_any_rows, tf.nest.flatten([counts, records])),
        )
        if specs not in functions:
            structure = tf.nest.map_structure(lambda _: 0, arguments)
            functions[specs] = tf.function(
                lambda *flat: gru_pass(*tf.nest.pack_sequence_as(structure, list(flat))),
                specs,
                autograph=False,
                **options,
            )
        return functions[specs](*tf.nest.flatten(arguments))

    return call


def _with_any_rows(tensor: tf.Tensor) -> tf.TensorSpec:
    shape = tensor.shape.as_list()
    return tf.TensorSpec([None, *shape[1:]] if shape else [], tensor.dtype)
