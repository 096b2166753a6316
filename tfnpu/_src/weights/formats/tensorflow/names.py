"""What each release of TensorFlow called its cells and their variables."""

from __future__ import annotations

import re
from typing import NamedTuple

from ...model import WeightsError


class Stock(NamedTuple):
    """One of TensorFlow's own cells."""

    kind: str
    scope: str  # The one that it opens in 1.15
    forget_bias: float | None = None  # Its default
    has_activation: bool = False


CLASSES = {
    "BasicLSTMCell": Stock("lstm", "basic_lstm_cell", 1.0, True),
    "BasicRNNCell": Stock("rnn", "basic_rnn_cell", None, True),
    "CudnnCompatibleGRUCell": Stock("gru", "cudnn_compatible_gru_cell"),
    "CudnnCompatibleLSTMCell": Stock("lstm", "cudnn_compatible_lstm_cell", 0.0),
    "GRUCell": Stock("gru", "gru_cell", None, True),
    "GRUBlockCell": Stock("gru", "GRUBlockCell"),
    "GRUBlockCellV2": Stock("gru", "gru_cell"),
    "LSTMCell": Stock("lstm", "lstm_cell", 1.0, True),
    "LSTMBlockCell": Stock("lstm", "lstm_cell", 1.0),
    "LSTMBlockFusedCell": Stock("lstm", "lstm_fused_cell", 1.0),
}

CUDNN_GRU = (
    "gates/kernel",
    "gates/bias",
    "candidate/input_projection/kernel",
    "candidate/hidden_projection/kernel",
    "candidate/input_projection/bias",
    "candidate/hidden_projection/bias",
)
# What an object-based checkpoint calls those under Keras 3.
_CUDNN_ATTRIBUTES = (
    "_gate_kernel",
    "_gate_bias",
    "_candidate_input_kernel",
    "_candidate_hidden_kernel",
    "_candidate_input_bias",
    "_candidate_hidden_bias",
)
GRU = ("gates/kernel", "gates/bias", "candidate/kernel", "candidate/bias")
BLOCK_GRU = ("w_ru", "b_ru", "w_c", "b_c")
OLD_GRUS = (
    ("gates/weights", "gates/biases", "candidate/weights", "candidate/biases"),  # 1.0 and 1.1
    tuple(
        f"{part}/Linear/{leaf}" for part in ("Gates", "Candidate") for leaf in ("Matrix", "Bias")
    ),
)
GRUS = (CUDNN_GRU, _CUDNN_ATTRIBUTES, GRU, BLOCK_GRU, *OLD_GRUS)

# An LSTM and a plain RNN have one kernel and one bias. In each list, today's names come first.
FUSED = (
    ("kernel", "bias"),
    ("weights", "biases"),
    ("Linear/Matrix", "Linear/Bias"),
    ("W_0", "B"),
    ("W", "b"),
)
PEEPHOLES = (
    ("w_i_diag", "w_f_diag", "w_o_diag"),
    ("W_I_diag", "W_F_diag", "W_O_diag"),
    ("wci", "wcf", "wco"),
)
PROJECTIONS = ("projection/kernel", "projection/weights", "W_P_0")


def class_named(name: str) -> Stock:
    for known, stock in CLASSES.items():
        if known.lower() == name.rpartition(".")[2].lower():
            return stock
    raise WeightsError(f"TensorFlow has no cell {name!r}. It has {', '.join(CLASSES)}.")


def class_of_scope(scope: str) -> Stock | None:
    """The cell that opens a scope of this name. Before 1.0 that was the class's own name."""
    plain = _plain(re.sub(r"_\d+$", "", scope))
    by_class = {_plain(name): stock for name, stock in CLASSES.items()}
    by_class["lstmblockwrapper"] = by_class["lstmfusedcell"] = CLASSES["LSTMBlockFusedCell"]
    return by_class.get(plain)


def _plain(name: str) -> str:
    return name.replace("_", "").lower()
