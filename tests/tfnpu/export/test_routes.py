"""Each route out of TensorFlow gives Keras's numbers, in a process that cannot import tfnpu."""

import functools
import itertools
import subprocess
import sys
import traceback
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import default_on, thorough
from tfnpu._src import compat

from .. import harness
from ..layers.twins import ignore_lost_masks
from . import models

pytestmark = [harness.needs_tf2, ignore_lost_masks]

SHAPES = {
    "fixed": (models.BATCH, models.STEPS),
    "any steps": (models.BATCH, None),
    "any": (None, None),
    "one step": (models.BATCH, 1),
}
# Where Keras's own layers get through, as the cases with the engine "keras" show.
SHAPES_OF_ROUTE = {
    "saved_model": ["any"],
    "tflite": ["fixed", "any steps", "one step"],
    **(
        {"onnx": ["fixed", "any", "one step"], "openvino": ["fixed", "any"]}
        if compat.KERAS_3
        else {}
    ),
}


class Case(NamedTuple):
    name: str
    engine: str
    mask: str
    shape: str
    weights: str
    route: str


def trained(name, route, shape):
    return Case(name, "auto", "masked", shape, "trained", route)


BY_DEFAULT = {
    **{trained("LSTM", route, "fixed"): "keras3" for route in ("onnx", "tflite", "openvino")},
    trained("LSTM", "saved_model", "fixed"): "keras3",
    trained("tfnpu.GRU", "saved_model", "fixed"): "tf26",
    Case("tfnpu.GRU", "auto", "masked", "any", "new", "onnx"): "keras3",
    Case("tfnpu.GRU", "auto", "full", "fixed", "new", "tflite"): "keras3",
    Case("tfnpu.GRU", "loop", "masked", "any", "new", "onnx"): "keras3",
    Case("tfnpu.GRU", "loop", "masked", "any", "new", "openvino"): "keras3",
    Case("loop", "loop", "full", "any", "new", "onnx"): "keras3",  # It becomes an LSTM node.
    Case("loop", "loop", "masked", "any steps", "new", "tflite"): "keras3",
}


def cases():
    layers = list(itertools.product(models.OTHERS, ["auto", "loop"]))
    if compat.KERAS_3:
        layers += itertools.product(models.TWINS, ["keras", "auto", "loop"])
    for (name, engine), mask in itertools.product(layers, ["full", "masked"]):
        for route, shapes in SHAPES_OF_ROUTE.items():
            yield from (Case(name, engine, mask, shape, "new", route) for shape in shapes)
    for name in ["tfnpu.GRU", "loop", *["LSTM"] * compat.KERAS_3]:
        yield from (trained(name, route, "fixed") for route in SHAPES_OF_ROUTE)


CASES = [
    pytest.param(
        case,
        id="-".join(case).replace(" ", "_"),
        marks=default_on(BY_DEFAULT[case]) if case in BY_DEFAULT else thorough,
    )
    for case in sorted(cases())
]


@functools.lru_cache(maxsize=1)
def prepared(name, engine, mask, shape, weights):
    """The model, its inputs, and the results that an export must give."""
    masked, sizes = mask == "masked", SHAPES[shape]
    model, inputs = models.model(name, engine, masked, sizes), models.batches(sizes)
    model(inputs[0])  # Keras writes ONNX only after a call.
    if weights == "trained":  # These run the kernel, if it is installed.
        model.compile("sgd", "mse")
        targets = np.ones_like(model.predict(inputs[0], models.BATCH, verbose=0))
        model.fit(inputs[0], targets, models.BATCH, verbose=0)
    reference = models.reference(name, masked, sizes)
    reference.set_weights(model.get_weights())
    return model, inputs, [reference(x).numpy() for x in inputs]


def export(model, route, folder):
    if route == "tflite":  # Builtin ops are the converter's default.
        converter = tf.lite.TFLiteConverter.from_keras_model(model)
        (folder / "model.tflite").write_bytes(converter.convert())
    elif route == "onnx":
        model.export(str(folder / "model.onnx"), format="onnx", verbose=False)
    elif compat.KERAS_3:
        model.export(str(folder / "saved"), verbose=False)
    else:
        tf.saved_model.save(model, str(folder / "saved"))


@pytest.fixture(scope="module")
def folders(request, tmp_path_factory):
    """Exports every selected case, and then runs them all in one other process."""
    tests = [test for test in request.session.items if test.path == Path(__file__)]
    selected = [test.callspec.params["case"] for test in tests]
    made = {case: tmp_path_factory.mktemp("export") for case in selected}
    for case, folder in made.items():
        try:
            model, inputs, expected = prepared(*case[:-1])
            export(model, case.route, folder)
        except Exception:
            (folder / "error.txt").write_text(traceback.format_exc())
            continue
        np.savez(folder / "inputs.npz", *inputs)
        np.savez(folder / "expected.npz", *expected)
        (folder / "route.txt").write_text(case.route)
    ready = [str(folder) for folder in made.values() if (folder / "route.txt").exists()]
    subprocess.run(
        [sys.executable, str(Path(__file__).with_name("without_tfnpu.py")), *ready], check=True
    )
    return made


@pytest.mark.parametrize("case", CASES)
def test_an_export_gives_the_models_numbers_without_tfnpu(case, folders):
    folder = folders[case]
    if (folder / "error.txt").exists():
        pytest.fail((folder / "error.txt").read_text(), pytrace=False)
    actual, expected = (
        list(np.load(folder / f"{n}.npz").values()) for n in ("outputs", "expected")
    )
    harness.assert_close(actual, expected)
