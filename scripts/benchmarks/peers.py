"""The tables of contenders. To add one, write a builder and list it here."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .contender import Contender
    from .problem import Problem


class Peer(NamedTuple):
    module: str  # Imported on use, so that a process holds only the runtimes that it measures.
    builder: str
    trains: bool = True

    def build(self, problem: Problem) -> Contender:
        module = importlib.import_module(f"{__package__}.{self.module}")
        return getattr(module, self.builder)(problem)


OURS, NATIVE, BASELINE = "tfnpu", "native", "keras"
LOOP, STATIC, PYTORCH = "loop", "static_rnn", "pytorch"
RUNTIMES = ("onnxruntime", "openvino")

_OTHER_FRAMEWORKS = {
    PYTORCH: Peer("pytorch", "pytorch"),
    "onnxruntime": Peer("runtimes", "onnx_runtime", trains=False),
    "openvino": Peer("runtimes", "openvino_runtime", trains=False),
}

PEERS = {
    OURS: Peer("gru_tensorflow", "ours"),
    NATIVE: Peer("gru_tensorflow", "native"),
    BASELINE: Peer("gru_tensorflow", "keras_gru"),
    "keras-xla": Peer("gru_tensorflow", "keras_gru_with_xla"),
    STATIC: Peer("gru_tensorflow", "static_rnn"),
    "dynamic_rnn": Peer("gru_tensorflow", "dynamic_rnn"),
    **_OTHER_FRAMEWORKS,
}

LSTM_PEERS = {
    OURS: Peer("lstm_tensorflow", "ours"),
    NATIVE: Peer("lstm_tensorflow", "native"),
    **_OTHER_FRAMEWORKS,
}

FIT_PEERS = {OURS: Peer("keras_fit", "ours"), BASELINE: Peer("keras_fit", "kerass")}

# The cells section's contenders beside `static_rnn`, each with its `engine` argument.
SESSION_ENGINES = {OURS: "auto", NATIVE: "native", LOOP: "loop"}
