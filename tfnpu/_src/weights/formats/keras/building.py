"""The arguments and arrays with which Keras's layers compute what some weights do."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from ...model import Weights

CLASSES = {"gru": "GRU", "lstm": "LSTM", "rnn": "SimpleRNN"}
REVERSED_NOTE = "With go_backwards, Keras gives the outputs last step first."


def cell_arguments(rnn: Weights, activations: Sequence[str]) -> dict[str, Any]:
    """For the layer or its cell, beside `units`. `activations` are Keras's names for the RNN's."""
    if rnn.kind == "rnn":
        return {"activation": activations[0]}
    reset = {"reset_after": rnn.reset_after} if rnn.kind == "gru" else {}
    return {"activation": activations[1], "recurrent_activation": activations[0], **reset}


def arrays_of(rnn: Weights, directions: Sequence[Any]) -> list[np.ndarray]:
    """What `set_weights` takes for some of the directions of `rnn`."""
    arrays = []
    for direction in directions:
        bias = np.stack([direction.input_bias, direction.state_bias])
        if not rnn.reset_after:
            # A sum in float16 would round visibly.
            exact = bias.dtype if not bias[1].any() else np.promote_types(bias.dtype, np.float32)
            bias = bias.sum(axis=0, dtype=exact)
        peepholes, projection = direction[4:] or (None, None)
        arrays += [direction.input_kernel, direction.state_kernel, bias]
        arrays += [] if peepholes is None else list(peepholes)
        arrays += [] if projection is None else [projection]
    return arrays


def dtype_of(rnn: Weights) -> str:
    return np.result_type(*{array.dtype for array in arrays_of(rnn, rnn._directions)}).name
