"""The table of GRU contenders. To add one, write a builder and list it here."""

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
RUNTIMES = ("onnxruntime", "openvino")

PEERS = {
    OURS: Peer("gru_tensorflow", "ours"),
    NATIVE: Peer("gru_tensorflow", "native"),
    BASELINE: Peer("gru_tensorflow", "keras_gru"),
    "keras-xla": Peer("gru_tensorflow", "keras_gru_with_xla"),
    "static_rnn": Peer("gru_tensorflow", "static_rnn"),
    "dynamic_rnn": Peer("gru_tensorflow", "dynamic_rnn"),
    "pytorch": Peer("gru_pytorch", "pytorch"),
    "onnxruntime": Peer("gru_onnx", "onnx_runtime", trains=False),
    "openvino": Peer("gru_onnx", "openvino_runtime", trains=False),
}
