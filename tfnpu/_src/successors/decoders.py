"""The decoders of `tf.contrib.legacy_seq2seq`. As there, each step is a copy of the cell's ops."""

from __future__ import annotations

import copy
from typing import Any, Callable, Iterable

import tensorflow as tf

from .. import compat

v1 = tf.compat.v1


def rnn_decoder(
    decoder_inputs: Iterable[Any],
    initial_state: Any,
    cell: Any,
    loop_function: Callable[[Any, int], Any] | None = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    """Run `cell` over a list of steps, and return the list of outputs and the last state.

    With `loop_function`, step `i` after the first reads `loop_function(previous output, i)`.
    """
    outputs: list[Any] = []
    state = initial_state
    with v1.variable_scope(scope or "rnn_decoder") as variables:
        for index, inputs in enumerate(decoder_inputs):
            if outputs:
                variables.reuse_variables()
                if loop_function is not None:
                    with v1.variable_scope("loop_function"):
                        inputs = loop_function(outputs[-1], index)
            output, state = cell(inputs, state)
            outputs.append(output)
    return outputs, state


def basic_rnn_seq2seq(
    encoder_inputs: list[Any],
    decoder_inputs: Iterable[Any],
    cell: Any,
    dtype: Any = tf.float32,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    """Encode with a copy of `cell`, and decode from its last state with `cell` itself."""
    compat.require_keras_2("basic_rnn_seq2seq")
    with v1.variable_scope(scope or "basic_rnn_seq2seq"):
        _, encoded = v1.nn.static_rnn(copy.deepcopy(cell), encoder_inputs, dtype=dtype)
        return rnn_decoder(decoder_inputs, encoded, cell)


def tied_rnn_seq2seq(
    encoder_inputs: list[Any],
    decoder_inputs: Iterable[Any],
    cell: Any,
    loop_function: Callable[[Any, int], Any] | None = None,
    dtype: Any = tf.float32,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    """Encode, and decode from the last state, with the same weights."""
    compat.require_keras_2("tied_rnn_seq2seq")
    shared = scope or "tied_rnn_seq2seq"
    with v1.variable_scope("combined_tied_rnn_seq2seq") as variables:
        _, encoded = v1.nn.static_rnn(cell, encoder_inputs, dtype=dtype, scope=shared)
        variables.reuse_variables()
        return rnn_decoder(decoder_inputs, encoded, cell, loop_function, shared)
