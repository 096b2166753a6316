"""TensorFlow 1's layers, cells and `Saver`. The layers and cells exist only beside Keras 2."""

from __future__ import annotations

import importlib
from typing import Any

import tensorflow as tf

from .versions import KERAS_3

# Private: `Saver` takes objects of these two classes, but TensorFlow does not export them.
_builder = importlib.import_module(tf.compat.v1.train.Saver.__module__).BaseSaverBuilder
SaveableObject: Any = _builder.SaveableObject
SaveSpec: Any = _builder.SaveSpec


def require_keras_2(name: str) -> None:
    if KERAS_3:
        release = ".".join(tf.__version__.split(".")[:2])
        raise ImportError(
            f"{name} needs Keras 2, but TensorFlow has loaded Keras 3. Run `pip install "
            f'"tf_keras=={release}.*"`, and set the environment variable TF_USE_LEGACY_KERAS=1 '
            "before TensorFlow is imported. `tfnpu-migrate --tf2` writes that into a script."
        )


class _NeedsKeras2:
    """Lets a module define its classes on Keras 3, and refuses to make one."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        require_keras_2(cls.__name__)


class RefusesCellCheckpoints:
    """Makes a layer raise if an object-based checkpoint holds it in cuDNN's form, by its cells."""

    # Private: TensorFlow skips what it cannot match in silence, and offers no hook but this.
    def _lookup_dependency(self, name: str, *args: Any, **kwargs: Any) -> Any:
        if name == "cell-0":
            raise NotImplementedError(
                f"{type(self).__name__} cannot restore the original's object-based checkpoint. "
                "Load it on TensorFlow 1.15, and save it again with tf.train.Saver."
            )
        return super()._lookup_dependency(name, *args, **kwargs)  # type: ignore[misc]


TF1Cell: Any = _NeedsKeras2 if KERAS_3 else tf.compat.v1.nn.rnn_cell.RNNCell
TF1Layer: Any = _NeedsKeras2 if KERAS_3 else tf.compat.v1.layers.Layer
