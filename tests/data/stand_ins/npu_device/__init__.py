"""A stand-in for Huawei's adapter for TensorFlow 2.6.5. It imports without a card."""

import contextlib
import os

import ascend_host
import tensorflow as tf

from . import compat as compat

ascend_host.load(__name__)

_handle = None
_started = False
_function = tf.function
_Function = type(tf.function(lambda: None))
_call = _Function.__call__
_running = []


def _function_without_xla(func=None, *arguments, **options):
    """Like the real one, it leaves the function out when it passes its arguments on."""
    decorate = _function(*arguments, **{**options, "jit_compile": None})
    return decorate if func is None else decorate(func)


def _call_inlining_others(self, *arguments, **options):
    if _running:
        return self.python_function(*arguments, **options)
    _running.append(self)
    try:
        return _call(self, *arguments, **options)
    finally:
        _running.pop()


class _Handle:
    def __init__(self, device_id):
        self.device_id = device_id

    def as_default(self):
        ascend_host.calls.append(f"default {self.device_id}")
        tf.function, _Function.__call__ = _function_without_xla, _call_inlining_others
        with contextlib.suppress(KeyError):
            ascend_host.register_dropout_gradient()
        return self


def open(device_id=None):
    global _handle, _started
    if device_id is None:
        device_id = int(os.environ.get("ASCEND_DEVICE_ID", "0"))
    ascend_host.calls.append(f"open {device_id}")
    if _handle is not None:
        if _handle.device_id != device_id:
            raise RuntimeError(f"Card {_handle.device_id} is open; a process gets only one")
        return _handle
    # The flag outlives a failure, so a second try seems to work on a card that never started.
    if not _started:
        _started = True
        if not ascend_host.card_works:
            raise RuntimeError(f"Failed open npu device {device_id}")
    _handle = _Handle(device_id)
    return _handle
