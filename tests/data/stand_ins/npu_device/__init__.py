"""A stand-in for Huawei's adapter for TensorFlow 2.6.5. It imports without a card."""

import os

import ascend_host

from . import compat as compat

ascend_host.load(__name__)

_handle = None
_started = False


class _Handle:
    def __init__(self, device_id):
        self.device_id = device_id

    def as_default(self):
        ascend_host.calls.append(f"default {self.device_id}")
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
