"""ONNX Runtime and OpenVINO, each on a model of one GRU node. Inference only."""

from __future__ import annotations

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

    kernel, recurrent, bias = problem.weights
    weights = {"W": kernel.T[None], "R": recurrent.T[None], "B": bias.reshape(1, -1)}
    feed = {"X": problem.inputs, **({"lengths": problem.lengths} if problem.case.ragged else {})}
    names = ["X", *weights, "lengths" if problem.case.ragged else ""]
    graph = helper.make_graph(
        [helper.make_node("GRU", names, ["Y"], hidden_size=len(recurrent), linear_before_reset=1)],
        "gru",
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
    kernel, recurrent, bias = problem.weights
    gates = 2 * units
    biases = np.concatenate([bias.sum(0)[:gates], *bias[:, gates:]])
    feed = [np.ascontiguousarray(problem.inputs.swapaxes(0, 1))]
    if problem.case.ragged:
        feed.append(problem.lengths)
    parameters = [ops.parameter(list(array.shape), array.dtype.type) for array in feed]
    gru = ops.gru_sequence(
        parameters[0],
        ops.constant(np.zeros((batch, 1, units), np.float32)),
        parameters[1] if problem.case.ragged else ops.constant(np.full(batch, steps, np.int32)),
        *(ops.constant(weight[None].copy()) for weight in (kernel.T, recurrent.T, biases)),
        units,
        "forward",
        linear_before_reset=True,
    )
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # The default is bfloat16 where the CPU has it.
        "INFERENCE_NUM_THREADS": thread_count(),
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than the others.
        "ENABLE_CPU_PINNING": False,
    }
    model = openvino.Model([gru.output(0)], parameters)
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    return Contender(
        lambda: request.infer(feed, share_inputs=True, share_outputs=True),
        lambda result: [result[0][:, 0].swapaxes(0, 1)],
    )
