"""The arguments of Keras's GRU that `tfnpu.GRU` lacks: which it honours, and the ways out."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from .. import compat

_activations = compat.keras.activations

# For each argument, the values that ask for what the layer does anyway.
_HONOURED: dict[str, tuple[Any, ...]] = {
    "activation": ("tanh", _activations.tanh, tf.tanh),
    "recurrent_activation": ("sigmoid", _activations.sigmoid, tf.sigmoid),
    "use_bias": (True,),
    "reset_after": (True,),
    "recurrent_initializer": (),
    "recurrent_dropout": (0,),
    "go_backwards": (False,),
    "stateful": (False,),
    "unroll": (False,),
    "zero_output_for_mask": (True,),
    "use_cudnn": ("auto",),
    "implementation": (2,),
    **{
        f"{weight}_{kind}": (None,)
        for weight in ("kernel", "recurrent", "bias")
        for kind in ("regularizer", "constraint")
    },
}

_OWN_WAYS = {
    "recurrent_initializer": "`kernel_initializer` starts all its kernels.",
    "go_backwards": (
        "In place of Keras's Bidirectional wrapper, pass bidirectional=True. To read only from "
        "the end, pass reverse=True, which keeps the outputs in the order of the inputs."
    ),
    "stateful": "Pass return_state=True, and give the last states back as `initial_state`.",
    "unroll": 'Pass engine="unroll".',
    "use_cudnn": "`engine` chooses how it runs.",
}


def without_keras_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments that every layer takes. Raises `ValueError` for a GRU's that we cannot obey."""
    for name, value in arguments.items():
        if name in _HONOURED and value not in _HONOURED[name]:
            refusal = f"tfnpu.GRU is cuDNN's GRU, and cannot take {name}={value!r}."
            way_out = "tfnpu.layers.GRU takes every argument of Keras's GRU."
            raise ValueError(" ".join(filter(None, [refusal, _OWN_WAYS.get(name), way_out])))
    return {name: value for name, value in arguments.items() if name not in _HONOURED}


def refuse_states_among_inputs(inputs: Any) -> None:
    """Keras 2's recurrent layers also take `[inputs, *initial_state]` as their first argument."""
    is_list = isinstance(inputs, (list, tuple)) and len(inputs) > 1
    if is_list and tf.TensorShape(getattr(inputs[0], "shape", None)).rank == 3:
        raise ValueError(
            "tfnpu.GRU does not take a list of its inputs and states. Call it as "
            "layer(inputs, initial_state=states)."
        )
