"""Finds the calls that create a session, or that store the config for a later one."""

import re
from dataclasses import dataclass

import libcst as cst

from ..analysis.module import Module


@dataclass(frozen=True)
class SessionMaker:
    name: str
    keyword: str = "config"
    position: int | None = None
    """The position of the config parameter, or None if in practice it is passed by keyword."""
    is_deferred: bool = False
    """Whether the config is stored, and used for a session that is created later."""
    takes_run_config: bool = False


_MONITORED = ("tensorflow.train", "tensorflow.python.training.monitored_session")
_RUN_CONFIG = SessionMaker("RunConfig", "session_config", 5, is_deferred=True)
_MAKERS = {
    f"{module}.{maker.name}": maker
    for modules, makers in [
        (
            ("tensorflow", "tensorflow.python.client.session"),
            [SessionMaker("Session", position=2), SessionMaker("InteractiveSession", position=2)],
        ),
        (
            _MONITORED,
            [
                SessionMaker("MonitoredTrainingSession", position=9),
                SessionMaker("SingularMonitoredSession", position=3),
                SessionMaker("ChiefSessionCreator", position=2, is_deferred=True),
                SessionMaker("WorkerSessionCreator", position=2, is_deferred=True),
            ],
        ),
        (("tensorflow.estimator", "tensorflow_estimator.estimator"), [_RUN_CONFIG]),
        (
            ("tensorflow.estimator", "tensorflow_estimator.estimator"),
            [SessionMaker("Estimator", position=2, takes_run_config=True)],
        ),
        (
            ("tensorflow.keras.estimator",),
            [SessionMaker("model_to_estimator", position=4, takes_run_config=True)],
        ),
        (
            ("tensorflow.contrib.tpu", "tensorflow.estimator.tpu"),
            [SessionMaker("RunConfig", "session_config", is_deferred=True)],
        ),
    ]
    for module in modules
    for maker in makers
}
_PREMADE_NAME = r"(?:DNN|Linear|Baseline|BoostedTrees)\w+(?:er|or)"
_PREMADE = re.compile(rf"tensorflow\.estimator\.({_PREMADE_NAME})")
_METHODS = {
    ("tensorflow.train.Supervisor", "managed_session"): SessionMaker("managed_session", position=1),
    ("tensorflow.train.Supervisor", "prepare_or_wait_for_session"): SessionMaker(
        "prepare_or_wait_for_session", position=1
    ),
    ("tensorflow.estimator.RunConfig", "replace"): SessionMaker(
        "replace", "session_config", is_deferred=True
    ),
}
_METHOD_NAMES = {name for _, name in _METHODS}
_BY_NAME = {maker.name: maker for maker in (*_MAKERS.values(), *_METHODS.values())}
# `replace` is too common a word, and is a maker only in a file that also names RunConfig.
MAKER_NAME = re.compile("|".join([*sorted(_BY_NAME.keys() - {"replace"}), _PREMADE_NAME]))


def maker_named(name: str) -> SessionMaker:
    """The maker whose name `MAKER_NAME` matches."""
    return _BY_NAME.get(name) or SessionMaker(name, takes_run_config=True)


def makers(module: Module) -> dict[cst.Call, SessionMaker]:
    return module.cached(_makers)


def _makers(module: Module) -> dict[cst.Call, SessionMaker]:
    return {call: maker for call in module.tree.all(cst.Call) if (maker := _maker(module, call))}


def _maker(module: Module, call: cst.Call) -> SessionMaker | None:
    path = module.names.path_of(call.func)
    if premade := _PREMADE.fullmatch(path):
        return maker_named(premade[1])
    if isinstance(call.func, cst.Attribute) and call.func.attr.value in _METHOD_NAMES and not path:
        owner = module.flow.constant(call.func.value)
        if isinstance(owner, cst.Call):
            return _METHODS.get((module.names.path_of(owner.func), call.func.attr.value))
    return _MAKERS.get(path)
