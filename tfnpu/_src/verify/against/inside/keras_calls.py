"""Records Keras's `fit`, `evaluate`, `predict` and their forms for one batch."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any

from . import patches
from .randomness import UNSHUFFLED
from .recorder import Recorder, arrays_in

_KERAS_2 = ("tensorflow.python.keras", "keras", "keras.src", "tf_keras", "tf_keras.src")
# The modules that have a class `Model`, each with its Keras.
_MODELS = {
    "keras.src.models.model": "keras.src",
    **{f"{keras}.engine.training": keras for keras in _KERAS_2},
    **{f"{keras}.engine.training_v1": keras for keras in _KERAS_2},
}
_WHOLE_CALLS = ("evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch")
_NOT_RESULTS = ("batch", "size")


def install(recorder: Recorder, shuffles: bool) -> None:
    for module, keras in _MODELS.items():
        for name in (*_WHOLE_CALLS, "evaluate_generator", "predict_generator"):
            patches.patch(module, f"Model.{name}", functools.partial(_call, recorder, name))
        for name in ("fit", "fit_generator"):
            fit = functools.partial(_fit, recorder, keras, shuffles)
            patches.patch(module, f"Model.{name}", fit)


def _call(recorder: Recorder, name: str, original: Any, *args: Any, **kwargs: Any) -> Any:
    compute = functools.partial(original, *args, **kwargs)
    return recorder.step(name, compute, arrays_in) if recorder.wants_step() else compute()


def _fit(
    recorder: Recorder, keras: str, shuffles: bool, original: Any, *args: Any, **kwargs: Any
) -> Any:
    """Each batch is a step. Training ends early, so that what follows it is compared too."""
    if not recorder.wants_step():
        return original(*args, **kwargs)
    call = inspect.signature(original).bind(*args, **kwargs)
    callback = _batch_recorder(sys.modules[f"{keras}.callbacks"].Callback, recorder)
    callbacks = call.arguments.get("callbacks") or []
    # First, since Keras 3 lets later callbacks add to the logs.
    call.arguments["callbacks"] = [callback, *getattr(callbacks, "callbacks", callbacks)]
    if not shuffles and call.arguments.get("shuffle", True):
        recorder.unchecked(UNSHUFFLED)
        call.arguments["shuffle"] = False

    def results(history: Any) -> dict[str, Any]:
        logs = getattr(history, "history", {})
        return arrays_in({key: logs[key] for key in logs if key.startswith("val_")}, "history")

    return recorder.step("fit", lambda: original(*call.args, **call.kwargs), results)


def _batch_recorder(base: Any, recorder: Recorder) -> Any:
    class BatchRecorder(base):
        batches = 0

        def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
            self.event = recorder.begin("a batch of fit", may_stop=False)

        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            results = {key: logs[key] for key in logs or () if key not in _NOT_RESULTS}
            if self.event:
                recorder.end(self.event, arrays_in(results, "logs"))
            self.batches += 1
            if self.batches >= recorder.steps:
                self.model.stop_training = True
                recorder.note("cut", "")

    callback = BatchRecorder()
    # Keras 3 would otherwise call it from another thread, some batches late.
    callback.async_safe = False
    return callback
