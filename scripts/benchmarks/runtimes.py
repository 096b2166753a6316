"""ONNX Runtime and OpenVINO, each on a model of one GRU or LSTM node. Inference only."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

import numpy as np

from .contender import Contender
from .machine import thread_count
from .problem import Problem


def onnx_runtime(problem: Problem) -> Contender:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read on import.
    import onnxruntime
    from onnx import helper, numpy_helper

    def describe(name: str, array: Any) -> Any:
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        return helper.make_tensor_value_info(name, dtype, array.shape)

    if problem.kind == "gru":
        kernel, recurrent, bias = problem.weights
        attributes = {"linear_before_reset": 1}
    else:
        kernel, recurrent, bias = problem.weights_in("iofc")
        bias, attributes = np.vstack([bias, np.zeros_like(bias)]), {}
    weights = {"W": kernel.T[None], "R": recurrent.T[None], "B": bias.reshape(1, -1)}
    feed = {"X": problem.inputs, **({"lengths": problem.lengths} if problem.case.ragged else {})}
    names = ["X", *weights, "lengths" if problem.case.ragged else ""]
    node = helper.make_node(
        problem.kind.upper(), names, ["Y"], hidden_size=len(recurrent), **attributes
    )
    graph = helper.make_graph(
        [node],
        problem.kind,
        [describe(name, array) for name, array in feed.items()],
        [describe("Y", problem.inputs[:, None])],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 14)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count()
    # Its threads still spin within a call, where that helps, but not into the next peer's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return Contender(lambda: session.run(None, feed), lambda result: [result[0][:, 0]])


def openvino_runtime(problem: Problem) -> Contender:
    # Importing the converter would report a usage event.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino
    from openvino import opset13 as ops

    steps, batch, units = problem.case.shape
    feed = [np.ascontiguousarray(problem.inputs.swapaxes(0, 1))]
    if problem.case.ragged:
        feed.append(problem.lengths)
    parameters = [ops.parameter(list(array.shape), array.dtype.type) for array in feed]
    zeros = ops.constant(np.zeros((batch, 1, units), np.float32))
    full = ops.constant(np.full(batch, steps, np.int32))
    if problem.kind == "gru":
        kernel, recurrent, bias = problem.weights
        gates = 2 * units
        bias = np.concatenate([bias.sum(0)[:gates], *bias[:, gates:]])
        sequence = functools.partial(
            ops.gru_sequence, parameters[0], zeros, linear_before_reset=True
        )
    else:
        kernel, recurrent, (bias,) = problem.weights_in("fico")
        sequence = functools.partial(ops.lstm_sequence, parameters[0], zeros, zeros)
    node = sequence(
        parameters[1] if problem.case.ragged else full,
        *(ops.constant(weight[None].copy()) for weight in (kernel.T, recurrent.T, bias)),
        units,
        "forward",
    )
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # The default is bfloat16 where the CPU has it.
        "INFERENCE_NUM_THREADS": thread_count(),
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than the others.
        "ENABLE_CPU_PINNING": False,
    }
    model = openvino.Model([node.output(0)], parameters)
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    return Contender(
        lambda: request.infer(feed, share_inputs=True, share_outputs=True),
        lambda result: [result[0][:, 0].swapaxes(0, 1)],
    )
