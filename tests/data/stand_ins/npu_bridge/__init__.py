"""A stand-in for Huawei's adapter for TensorFlow 1.15. It imports without a card."""

import ascend_host

ascend_host.load(__name__)
ascend_host.register_optimizer()
