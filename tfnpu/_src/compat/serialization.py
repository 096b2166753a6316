"""Saving and loading our layers with each Keras."""

from __future__ import annotations

from typing import Any, TypeVar

from .versions import KERAS_3, TENSORFLOW_1, keras

_Class = TypeVar("_Class", bound=type)


def register_with_keras(cls: _Class) -> _Class:
    """Let Keras load saved models that hold `cls` without being given `custom_objects`."""
    # TensorFlow 1.15 and old .h5 files name a class without its package.
    if TENSORFLOW_1 or not hasattr(keras.layers, cls.__name__):
        keras.utils.get_custom_objects()[cls.__name__] = cls
    if not TENSORFLOW_1:
        keras.utils.register_keras_serializable("tfnpu")(cls)
    return cls


def register_beside_keras(cls: _Class) -> _Class:
    """Register a subclass that has its Keras base's name, in a package apart from `tfnpu>GRU`."""
    # TensorFlow 1.15 saves it under the bare name, and so loads Keras's own class.
    if not TENSORFLOW_1:
        keras.utils.register_keras_serializable("tfnpu.layers")(cls)
    return cls


def serialize_initializer(initializer: Any) -> Any:
    """A config from which Keras can load `initializer`, even if it is one of TensorFlow's own."""
    if not callable(initializer):
        return initializer
    saved = keras.initializers.serialize(initializer)
    if KERAS_3 and type(initializer).__module__.startswith("tensorflow."):
        # Keras 3 cannot load these, but has its own of the same names, with no dtype.
        config = {key: value for key, value in saved["config"].items() if key != "dtype"}
        if config.get("maxval", 1.0) is None:
            config["maxval"] = 1.0
        return {"class_name": saved["class_name"], "config": config}
    return saved


def with_initializers(config: dict[str, Any]) -> dict[str, Any]:
    """A layer's config with its serialized initializers made into objects again."""
    saved = [k for k, v in config.items() if k.endswith("_initializer") and isinstance(v, dict)]
    return {**config, **{key: keras.initializers.get(config[key]) for key in saved}}
