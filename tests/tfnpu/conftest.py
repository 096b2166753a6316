import pytest
import tensorflow as tf

from . import cudnn_stand_in


@pytest.fixture
def cudnn_kernels(request, monkeypatch):
    """Lets a test of engine "cudnn" run: on a GPU if there is one, else on a stand-in."""
    parameters = getattr(getattr(request.node, "callspec", None), "params", {})
    options = tf.config.experimental
    if parameters.get("engine") == "cudnn" and not options.get_visible_devices("GPU"):
        cudnn_stand_in.install(monkeypatch)


@pytest.fixture(scope="session", autouse=True)
def full_precision():
    # On a GPU, TensorFloat-32 is on by default and keeps only three digits.
    if hasattr(tf.config.experimental, "enable_tensor_float_32_execution"):
        tf.config.experimental.enable_tensor_float_32_execution(False)
