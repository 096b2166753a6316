"""TensorFlow RNNs for Ascend NPUs, GPUs and CPUs, with the numbers of `static_rnn` and cuDNN."""

import importlib as _importlib
import typing as _typing

from . import ascend, layers, npu_rnn, weights
from ._src import former_paths as _former_paths
from ._src.cells.gru_cell import CudnnCompatibleGRUCell
from ._src.cells.ngraph import gru_cell
from ._src.devices import place_sessions, select_device, session_config
from ._src.layers.gru import GRU
from ._src.verify import startup as _verify
from ._src.version import __version__ as __version__
from .npu_rnn import npu_bidirectional_dynamic_rnn, npu_dynamic_rnn

if _typing.TYPE_CHECKING:
    from . import contrib

__all__ = [
    "GRU",
    "CudnnCompatibleGRUCell",
    "ascend",
    "contrib",
    "gru_cell",
    "layers",
    "npu_bidirectional_dynamic_rnn",
    "npu_dynamic_rnn",
    "npu_rnn",
    "place_sessions",
    "select_device",
    "session_config",
    "weights",
]


def __getattr__(name: str) -> object:
    if name == "contrib":  # Loaded on first use, since only TensorFlow 1 programs need it.
        return _importlib.import_module(f"{__name__}.contrib")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


_former_paths.register()
_verify.watch_if_asked()
