"""`static_rnn` copies its cell into the graph once for every step.

`npu_rnn.npu_dynamic_rnn` computes the same in one loop, on a time-major tensor. So

    steps = tf.unstack(x, axis=0)
    outputs, state = tf.nn.static_rnn(cell, steps, dtype=tf.float32)
    outputs = tf.stack(outputs, axis=0)

becomes

    outputs, state = npu_rnn.npu_dynamic_rnn(cell, inputs=x, dtype=tf.float32)

provided that nothing else uses either list. Any other call is reported with the reason.
"""

from collections.abc import Iterator

import libcst as cst

from .. import api, editing, runtime_import
from ..errors import Declined
from ..findings import Edit, Finding
from ..folding import fold_inputs, fold_outputs
from ..module import Module
from ..syntax import bind_arguments

CODE = "NPU001"

_REPLACEMENT = f"{runtime_import.NAME}.npu_dynamic_rnn"


def check(module: Module) -> Iterator[Finding]:
    for call in module.possible_calls(api.STATIC_RNN):
        try:
            fix = _fix(module, call)
        except Declined as reason:
            yield module.finding(call, CODE, f"static_rnn left alone: {reason}")
        else:
            yield module.finding(call, CODE, f"static_rnn can become {_REPLACEMENT}", fix)


def _fix(module: Module, call: cst.Call) -> tuple[Edit, ...]:
    if not module.names.must_be(call.func, api.STATIC_RNN):
        raise Declined(f"`{module.tree.code(call.func)}` is not sure to be TensorFlow's function")
    if module.hazard:
        raise Declined(module.hazard)
    runtime_import.require_available(module, call)

    # The two functions take the same arguments in the same order, so the others stay as written.
    inputs = bind_arguments(call, api.STATIC_RNN.parameters).get("inputs")
    if inputs is None:
        raise Declined("it has no `inputs` argument")
    return (
        Edit(*module.tree.span(call.func), _REPLACEMENT),
        *editing.name_argument(module.tree, call, inputs, "inputs"),
        *fold_inputs(module, call, inputs.value),
        *fold_outputs(module, call),
    )
