"""The functions of TensorFlow and Ascend that the rules know, and every path to each."""

import re
from dataclasses import dataclass

from .options import Options
from .project_facts import ALONE, ProjectFacts


@dataclass(frozen=True)
class KnownFunction:
    name: str
    modules: tuple[str, ...]
    parameters: tuple[str, ...]
    former_paths: tuple[str, ...] = ()
    """The function's paths before TensorFlow 1.0, which some code still uses as a fallback."""

    @property
    def paths(self) -> frozenset[str]:
        return frozenset(
            (*(f"{module}.{self.name}" for module in self.modules), *self.former_paths)
        )


_RNN_MODULES = (
    "tensorflow.nn",
    "tensorflow.contrib.rnn",
    "tensorflow.contrib.rnn.python.ops.core_rnn",
    "tensorflow.python.ops.rnn",
)
_ARRAY_MODULES = ("tensorflow", "tensorflow.python.ops.array_ops")

STATIC_RNN = KnownFunction(
    "static_rnn",
    _RNN_MODULES,
    ("cell", "inputs", "initial_state", "dtype", "sequence_length", "scope"),
    former_paths=("tensorflow.nn.rnn",),
)
STATIC_BIDIRECTIONAL_RNN = KnownFunction(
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
    former_paths=("tensorflow.nn.bidirectional_rnn",),
)
_DYNAMIC_MODULES = ("tensorflow.nn", "tensorflow.python.ops.rnn")
_DYNAMIC_OPTIONS = ("dtype", "parallel_iterations", "swap_memory", "time_major", "scope")
DYNAMIC_RNN = KnownFunction(
    "dynamic_rnn",
    _DYNAMIC_MODULES,
    ("cell", "inputs", "sequence_length", "initial_state", *_DYNAMIC_OPTIONS),
)
BIDIRECTIONAL_DYNAMIC_RNN = KnownFunction(
    "bidirectional_dynamic_rnn",
    _DYNAMIC_MODULES,
    (
        "cell_fw",
        "cell_bw",
        "inputs",
        "sequence_length",
        "initial_state_fw",
        "initial_state_bw",
        *_DYNAMIC_OPTIONS,
    ),
)
UNSTACK = KnownFunction("unstack", _ARRAY_MODULES, ("value", "num", "axis", "name"))
SPLIT = KnownFunction(
    "split", _ARRAY_MODULES, ("value", "num_or_size_splits", "axis", "num", "name")
)
STACK = KnownFunction("stack", _ARRAY_MODULES, ("values", "axis", "name"))
CONCAT = KnownFunction("concat", _ARRAY_MODULES, ("values", "axis", "name"))
TRANSPOSE = KnownFunction("transpose", _ARRAY_MODULES, ("a", "perm", "name", "conjugate"))
RESHAPE = KnownFunction("reshape", _ARRAY_MODULES, ("tensor", "shape", "name"))
SQUEEZE = KnownFunction("squeeze", _ARRAY_MODULES, ("input", "axis", "name"))
EXPAND_DIMS = KnownFunction("expand_dims", _ARRAY_MODULES, ("input", "axis", "name"))
PLACEHOLDER = KnownFunction("placeholder", _ARRAY_MODULES, ("dtype", "shape", "name"))

UNROLLED = (STATIC_RNN, STATIC_BIDIRECTIONAL_RNN)
DYNAMIC = (DYNAMIC_RNN, BIDIRECTIONAL_DYNAMIC_RNN)
DYNAMIC_NAMES = frozenset(rnn.name for rnn in DYNAMIC)
COPIED_LOOPS = frozenset({*(rnn.name for rnn in UNROLLED), "static_state_saving_rnn"})
"""Projects often hold an edited copy of TensorFlow's `rnn.py`, which defines these."""
REWRITTEN_NAMES = frozenset({*(rnn.name for rnn in UNROLLED), "CudnnCompatibleGRUCell"})
REPORTED_NAMES = frozenset(
    {"CudnnGRU", "CuDNNGRU", "static_state_saving_rnn", "stack_bidirectional_rnn"}
)

ASCEND_PACKAGES = ("npu_bridge", "npu_device.compat.v1")
"""Huawei's adapter for TensorFlow 1.15, and the copy of it in the adapter for 2.6."""
ASCEND_STAR_IMPORTS = tuple(f"{package}.npu_init" for package in ASCEND_PACKAGES)
ASCEND_RNN = "estimator.npu.npu_rnn"

ADAPTERS = ("npu_bridge", "npu_device")
COLLECTIVES = "hccl"
"""CANN's package for training on several cards, which exists only where the adapters do."""
ASCEND_REEXPORTS = {
    "os": "os",
    "tf": "tensorflow",
    "config_pb2": "tensorflow.core.protobuf.config_pb2",
    "rewriter_config_pb2": "tensorflow.core.protobuf.rewriter_config_pb2",
    "RewriterConfig": "tensorflow.core.protobuf.rewriter_config_pb2.RewriterConfig",
    "session": "tensorflow.python.client.session",
    "session_run_hook": "tensorflow.python.training.session_run_hook",
    "backend": "tensorflow.python.keras.backend",
    "atexit": "atexit",  # Only in older releases.
}
"""The names that Huawei's star import re-exports from other packages, with their real paths."""
_REEXPORTS_ON_TF2 = {"tf": "tensorflow.compat.v1", "backend": "keras.backend"}

PLAIN_LIBRARIES = ("matplotlib", "numpy", "pandas", "scipy", "six")
"""Libraries that are sure not to import TensorFlow."""
_LOADERS = (
    *("tensorflow", "keras", "tf_keras", "tf_slim", "tflearn", "tfnpu", *ADAPTERS),
    *("horovod", "sonnet", "tensor2tensor", "tensorlayer", "tensorpack"),
)
_PLACED_IN_LIBRARIES = (
    *("__main__", "Session", "RunConfig", "Supervisor", "Estimator", "estimator"),
    "npu_config_proto",
)

_DYNAMIC_NAME = re.compile(rb"\b(bidirectional_)?dynamic_rnn\b")
_COMPAT = re.compile(r"^tensorflow(\.compat\.v[12])+\b")


def without_compat(path: str) -> str:
    return _COMPAT.sub("tensorflow", path)


def ascend_reexports(star_module: str) -> dict[str, str]:
    """`ASCEND_REEXPORTS` for one of Huawei's two star imports. Empty for other modules."""
    if star_module not in ASCEND_STAR_IMPORTS:
        return {}
    return ASCEND_REEXPORTS | (_REEXPORTS_ON_TF2 if star_module.startswith("npu_device") else {})


def ascend_names(star_module: str) -> dict[str, str]:
    """The path of each name that a star import of Huawei's provides. Empty for other modules."""
    if star_module not in ASCEND_STAR_IMPORTS:
        return {}
    return {
        **ascend_reexports(star_module),
        "npu_config_proto": f"{star_module}.npu_config_proto",
        "npu_rnn": star_module.removesuffix("npu_init") + ASCEND_RNN,
        # The star import lacks these, but Ascend's documented example assumes that it has them.
        "static_rnn": "tensorflow.nn.static_rnn",
        "npu_unstack": "tensorflow.unstack",
        "npu_stack": "tensorflow.stack",
    }


def loads_tensorflow(module: str) -> bool:
    """Whether importing the module is known to import TensorFlow or Keras."""
    return module.startswith(_LOADERS)


def may_load_tensorflow(text: str) -> bool:
    return any(word in text for word in ("tf.", *_LOADERS))


def may_hold_a_loop(data: bytes, options: Options) -> bool:
    names = [*COPIED_LOOPS, *(["npu_dynamic_rnn"] if options.places_devices else [])]
    is_dynamic = options.moves_dynamic_rnn and _mentions_dynamic_rnn(data)
    return is_dynamic or any(name.encode() in data for name in names)


def is_mentioned_in(data: bytes, options: Options, facts: ProjectFacts = ALONE) -> bool:
    """Whether the file mentions any name that a selected rule looks for, apart from `--tf2`'s.

    A file that does not cannot have a finding, since even an alias spells the name out once.
    """
    names: list[str] = []
    if options.places_devices:
        # A file that others import is an entry script only if it tests `__name__`.
        is_library = facts.is_imported
        names += [*ADAPTERS, COLLECTIVES]
        names += _PLACED_IN_LIBRARIES if is_library else ("tensorflow", "keras")
    return any(name.encode() in data for name in names) or mentions_an_rnn(data, options)


def mentions_an_rnn(data: bytes, options: Options) -> bool:
    """Whether the file mentions a loop or a cell that a selected rule looks for."""
    if options.moves_dynamic_rnn and _mentions_dynamic_rnn(data):
        return True
    return any(name.encode() in data for name in (*REWRITTEN_NAMES, *REPORTED_NAMES))


def _mentions_dynamic_rnn(data: bytes) -> bool:
    # The plain search is much faster than the pattern.
    return b"dynamic_rnn" in data and bool(_DYNAMIC_NAME.search(data))
