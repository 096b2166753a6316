"""`static_bidirectional_rnn` copies both cells into the graph once for every step.

`npu_rnn.npu_bidirectional_dynamic_rnn` takes the same arguments in the same order and builds
loops. Pass it `npu_rnn.stack_steps(inputs)`, and use `npu_rnn.unstack_steps(outputs)` where a
list is needed. This rule reports the call and has no fix.
"""

from collections.abc import Iterator

from .. import api
from ..findings import Finding
from ..module import Module

CODE = "NPU002"


def check(module: Module) -> Iterator[Finding]:
    for call in module.possible_calls(api.STATIC_BIDIRECTIONAL_RNN):
        yield module.finding(
            call,
            CODE,
            "static_bidirectional_rnn left alone: "
            "move it to npu_rnn.npu_bidirectional_dynamic_rnn by hand",
        )
