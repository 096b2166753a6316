"""The GPUs that TensorFlow has found, and those of them that it may use."""

from __future__ import annotations

import tensorflow as tf


def physical() -> list[object]:
    return tf.config.experimental.list_physical_devices("GPU")


def visible() -> list[object]:
    return tf.config.experimental.get_visible_devices("GPU")


def show_only(gpus: list[object]) -> None:
    if visible() == gpus:
        return
    try:
        tf.config.experimental.set_visible_devices(gpus, "GPU")
    except RuntimeError as error:
        raise RuntimeError(
            "TensorFlow has already started its devices. Call select_device() before any tensor "
            "or variable is made."
        ) from error
