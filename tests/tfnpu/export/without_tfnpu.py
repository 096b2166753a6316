"""A program that runs exported models and cannot import tfnpu.

Each argument is a folder with one export and `inputs.npz`. It gets `outputs.npz` or `error.txt`.
"""

import sys
import traceback
from pathlib import Path

import numpy as np


def saved_model(folder):
    import tensorflow as tf

    loaded = tf.saved_model.load(str(folder / "saved"))
    return lambda x: tf.nest.flatten(loaded.signatures["serving_default"](tf.constant(x)))[0]


def onnx(folder):
    import onnxruntime

    session = onnxruntime.InferenceSession(str(folder / "model.onnx"))
    return lambda x: session.run(None, {session.get_inputs()[0].name: x})[0]


def tflite(folder):
    import tensorflow as tf

    interpreter = tf.lite.Interpreter(str(folder / "model.tflite"))
    (given,), (wanted,) = interpreter.get_input_details(), interpreter.get_output_details()

    def run(x):
        interpreter.resize_tensor_input(given["index"], x.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(given["index"], x)
        interpreter.invoke()
        return interpreter.get_tensor(wanted["index"])

    return run


def openvino(folder):
    compiled = compiled_by_openvino(folder / "saved")
    return lambda x: compiled(x)[0]


def compiled_by_openvino(path):
    from openvino import Core

    core = Core()
    return core.compile_model(core.read_model(path), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


if __name__ == "__main__":
    sys.modules["tfnpu"] = None
    routes = {route.__name__: route for route in (saved_model, onnx, tflite, openvino)}
    for folder in map(Path, sys.argv[1:]):
        try:
            run = routes[(folder / "route.txt").read_text()](folder)
            outputs = [np.array(run(x)) for x in np.load(folder / "inputs.npz").values()]
            np.savez(folder / "outputs.npz", *outputs)
        except Exception:
            (folder / "error.txt").write_text(traceback.format_exc())
