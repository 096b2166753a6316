"""The functions of TensorFlow and Ascend that the rules know, and every path to each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Function:
    name: str
    modules: tuple[str, ...]
    parameters: tuple[str, ...]

    @property
    def paths(self) -> frozenset[str]:
        return frozenset(f"{module}.{self.name}" for module in self.modules)


_RNN_MODULES = (
    "tensorflow.nn",
    "tensorflow.contrib.rnn",
    "tensorflow.contrib.rnn.python.ops.core_rnn",
    "tensorflow.python.ops.rnn",
)
_ARRAY_MODULES = ("tensorflow", "tensorflow.python.ops.array_ops")

STATIC_RNN = Function(
    "static_rnn",
    _RNN_MODULES,
    ("cell", "inputs", "initial_state", "dtype", "sequence_length", "scope"),
)
STATIC_BIDIRECTIONAL_RNN = Function(
    "static_bidirectional_rnn",
    _RNN_MODULES,
    (
        "cell_fw",
        "cell_bw",
        "inputs",
        "initial_state_fw",
        "initial_state_bw",
        "dtype",
        "sequence_length",
        "scope",
    ),
)
UNSTACK = Function("unstack", _ARRAY_MODULES, ("value", "num", "axis", "name"))
SPLIT = Function("split", _ARRAY_MODULES, ("value", "num_or_size_splits", "axis", "num", "name"))
STACK = Function("stack", _ARRAY_MODULES, ("values", "axis", "name"))

ASCEND_STAR_IMPORT = "npu_bridge.npu_init"
# What unbound names mean beside that import. It really does leak `tf`. It lacks the other
# three, but Ascend's documented example uses them as if it did not.
ASCEND_NAMES = {
    "tf": "tensorflow",
    "static_rnn": "tensorflow.nn.static_rnn",
    "npu_unstack": "tensorflow.unstack",
    "npu_stack": "tensorflow.stack",
}


def is_mentioned_in(data: bytes) -> bool:
    """Whether a file can hold a finding at all: even an alias spells the name out once."""
    return any(rnn.name.encode() in data for rnn in (STATIC_RNN, STATIC_BIDIRECTIONAL_RNN))
