"""Huawei's dropout and fused RNN layers, on any device."""

from ._src.successors.ascend_dropout import dropout
from ._src.successors.ascend_layers import DynamicGRUV2, DynamicRNN

__all__ = ["DynamicGRUV2", "DynamicRNN", "dropout"]
