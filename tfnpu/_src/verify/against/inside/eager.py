"""Records eager code: its variables, each tape's gradients and each `tf.function`'s results."""

from __future__ import annotations

from typing import Any

from ...stack import module_of
from . import patches
from .randomness import Randomness
from .recorder import Recorder, arrays_in
from .variables import Variables

_EAGER = "tensorflow.python.eager"


def install(recorder: Recorder, variables: Variables, randomness: Randomness) -> None:
    def start(variable: Any, is_drawn: bool) -> None:
        # Keras 3 counts its draws in a variable, and a loop makes fewer than the unrolled form.
        if variable.dtype.is_numpy_compatible and "seed_generator" not in variable.name:
            variables.add(variable, _read)
            with patches.tensorflow().init_scope():
                variable.assign(variables.start(variable, variable.numpy(), is_drawn))

    # The variables that a tf.function has made, and initialises once it is traced.
    waiting: dict[int, bool] = {}

    def create(original: Any, variable: Any, *args: Any, **kwargs: Any) -> None:
        original(variable, *args, **kwargs)
        is_drawn = randomness.has_drawn_since_asked()
        if not variable._in_graph_mode:
            start(variable, is_drawn)

    def create_in_function(original: Any, variable: Any, *args: Any, **kwargs: Any) -> None:
        original(variable, *args, **kwargs)
        if variable in variables or variable._in_graph_mode:
            return
        if patches.tensorflow().executing_eagerly():
            start(variable, randomness.has_drawn_since_asked())
        else:
            waiting[id(variable)] = randomness.has_drawn_since_asked()

    def initialize(original: Any, function: Any, initializers: Any) -> Any:
        returned = original(function, initializers)
        # Pairs of a variable and its initial value, which TensorFlow 1 holds in a dictionary.
        for variable, _ in getattr(initializers, "items", lambda: initializers)():
            if id(variable) in waiting:
                start(variable, waiting.pop(id(variable)))
        return returned

    def is_step() -> bool:
        frames = (f for f in patches.callers() if "traceback_utils" not in module_of(f))
        caller = next(frames)
        is_users = patches.is_in_project(caller)
        return is_users and patches.tensorflow().executing_eagerly() and recorder.wants_step()

    def gradient(original: Any, tape: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
        def compute() -> Any:
            return original(tape, target, *args, **kwargs)

        def results(found: Any) -> dict[str, Any]:
            return {**arrays_in(target, "target"), **arrays_in(found, "gradient")}

        return recorder.step("GradientTape.gradient", compute, results) if is_step() else compute()

    def call(original: Any, *args: Any, **kwargs: Any) -> Any:
        def compute() -> Any:
            return original(*args, **kwargs)

        return recorder.step("a tf.function", compute, arrays_in) if is_step() else compute()

    patches.patch(
        "tensorflow.python.ops.resource_variable_ops", "ResourceVariable._init_from_args", create
    )
    patches.patch(f"{_EAGER}.backprop", "GradientTape.gradient", gradient)
    for module in ("def_function", "polymorphic_function.polymorphic_function"):
        patches.patch(f"{_EAGER}.{module}", "Function.__call__", call)
        patches.patch(
            f"{_EAGER}.{module}", "Function._initialize_uninitialized_variables", initialize
        )
        patches.patch(
            f"{_EAGER}.{module}", "UnliftedInitializerVariable.__init__", create_in_function
        )


def _read(variables: list[Any]) -> dict[int, Any]:
    with patches.tensorflow().init_scope():
        return {id(variable): variable.numpy() for variable in variables}
