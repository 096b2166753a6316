"""The loops, under the module name that Ascend's `npu_rnn.npu_dynamic_rnn` has."""

from ._src.loop.drop_in import bidirectional_dynamic_rnn, dynamic_rnn
from ._src.loop.dynamic_rnn import npu_bidirectional_dynamic_rnn, npu_dynamic_rnn
from ._src.loop.steps import stack_steps, unstack_steps

__all__ = [
    "bidirectional_dynamic_rnn",
    "dynamic_rnn",
    "npu_bidirectional_dynamic_rnn",
    "npu_dynamic_rnn",
    "stack_steps",
    "unstack_steps",
]
