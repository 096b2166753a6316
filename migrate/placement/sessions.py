"""The calls that make a session, or hold the config of one that is made later."""

import re
from dataclasses import dataclass

import libcst as cst

from ..analysis.module import Module


@dataclass(frozen=True)
class Maker:
    name: str
    keyword: str = "config"
    position: int | None = None
    """Of that parameter, or None if it is too far back to be passed by position."""
    is_deferred: bool = False
    """The config is kept, and used later."""
    takes_run_config: bool = False


_MONITORED = ("tensorflow.train", "tensorflow.python.training.monitored_session")
_RUN_CONFIG = Maker("RunConfig", "session_config", 5, is_deferred=True)
_MAKERS = {
    f"{module}.{maker.name}": maker
    for modules, makers in [
        (
            ("tensorflow", "tensorflow.python.client.session"),
            [Maker("Session", position=2), Maker("InteractiveSession", position=2)],
        ),
        (
            _MONITORED,
            [
                Maker("MonitoredTrainingSession", position=9),
                Maker("SingularMonitoredSession", position=3),
                Maker("ChiefSessionCreator", position=2, is_deferred=True),
                Maker("WorkerSessionCreator", position=2, is_deferred=True),
            ],
        ),
        (("tensorflow.estimator", "tensorflow_estimator.estimator"), [_RUN_CONFIG]),
        (
            ("tensorflow.estimator", "tensorflow_estimator.estimator"),
            [Maker("Estimator", position=2, takes_run_config=True)],
        ),
        (
            ("tensorflow.keras.estimator",),
            [Maker("model_to_estimator", position=4, takes_run_config=True)],
        ),
        (
            ("tensorflow.contrib.tpu", "tensorflow.estimator.tpu"),
            [Maker("RunConfig", "session_config", is_deferred=True)],
        ),
    ]
    for module in modules
    for maker in makers
}
_PREMADE = re.compile(r"tensorflow\.estimator\.((?:DNN|Linear|Baseline|BoostedTrees)\w+(?:er|or))")
_METHODS = {
    ("tensorflow.train.Supervisor", "managed_session"): Maker("managed_session", position=1),
    ("tensorflow.train.Supervisor", "prepare_or_wait_for_session"): Maker(
        "prepare_or_wait_for_session", position=1
    ),
    ("tensorflow.estimator.RunConfig", "replace"): Maker(
        "replace", "session_config", is_deferred=True
    ),
}


def makers(module: Module) -> dict[cst.Call, Maker]:
    return module.once(_makers)


def _makers(module: Module) -> dict[cst.Call, Maker]:
    return {call: maker for call in module.tree.all(cst.Call) if (maker := _maker(module, call))}


def _maker(module: Module, call: cst.Call) -> Maker | None:
    path = module.names.path_of(call.func)
    if premade := _PREMADE.fullmatch(path):
        return Maker(premade[1], takes_run_config=True)
    if isinstance(call.func, cst.Attribute) and not path:
        owner = module.flow.constant(call.func.value)
        if isinstance(owner, cst.Call):
            return _METHODS.get((module.names.path_of(owner.func), call.func.attr.value))
    return _MAKERS.get(path)
