"""PyTorch's `nn.GRU` and `nn.LSTM`."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from .contender import Contender
from .machine import thread_count
from .problem import Problem

_LAYERS = {"gru": (torch.nn.GRU, "rzc"), "lstm": (torch.nn.LSTM, "ifco")}


def pytorch(problem: Problem) -> Contender:
    torch.set_num_threads(thread_count())
    (steps, _, units), ragged, training = problem.case
    make_layer, gates = _LAYERS[problem.kind]
    layer = make_layer(units, units)
    kernel, recurrent, bias = problem.weights_in(gates)
    weights = list(layer.parameters())
    # PyTorch's LSTM adds a second bias, which Keras's lacks, so that one is zero.
    for weight, value in zip(weights, (kernel.T, recurrent.T, *bias, np.zeros_like(bias[0]))):
        weight.data.copy_(torch.from_numpy(value))

    def native(array: Any) -> Any:
        tensor = torch.tensor(array)
        if ragged:
            return pack_padded_sequence(tensor, problem.lengths.tolist(), enforce_sorted=False)
        return tensor

    def values(sequence: Any) -> Any:
        return sequence.data if ragged else sequence

    def padded(tensor: Any) -> Any:
        if ragged:
            tensor, _ = pad_packed_sequence(inputs._replace(data=tensor), total_length=steps)
        return tensor.detach().numpy()

    inputs, upstream = native(problem.inputs), values(native(problem.upstream))
    sources = [values(inputs).requires_grad_(training), *weights]

    def run() -> list[Any]:
        with torch.inference_mode(not training):
            outputs = values(layer(inputs)[0])
        return [outputs, *(torch.autograd.grad(outputs, sources, upstream) if training else ())]

    def read(result: Any) -> list[Any]:
        arrays = [padded(tensor) for tensor in result[:2]]
        if training:
            d_kernel, d_recurrent, *d_biases = (tensor.numpy() for tensor in result[2:])
            gradients = d_kernel.T, d_recurrent.T, np.stack(d_biases[: len(bias)])
            arrays += [problem.from_order(gates, gradient) for gradient in gradients]
        return arrays

    return Contender(run, read)
