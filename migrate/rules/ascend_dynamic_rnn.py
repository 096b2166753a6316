"""Huawei's `npu_dynamic_rnn` exists only where its adapter does. Needs `--place-devices`.

tfnpu's takes the same arguments and gives the same values and variable names on any device.

## Example

```python
from npu_bridge.estimator.npu import npu_rnn

outputs, state = npu_rnn.npu_dynamic_rnn(cell, x, dtype=tf.float32)
```

becomes, under a name that cannot clash with Huawei's,

```python
from tfnpu import npu_rnn as tfnpu_rnn

outputs, state = tfnpu_rnn.npu_dynamic_rnn(cell, x, dtype=tf.float32)
```

## When a call is left alone

- Huawei's function unrolls the steps and ours may loop, so every [hazard](../hazards.md) of
  `static_rnn` applies.
- `*` or `**` hides the cell or the inputs.
- The inputs are a list. Huawei's function reads a list as the steps, and ours as a nested structure
  of tensors. Stack it first.
"""

from collections.abc import Iterator

import libcst as cst

from ..analysis.module import Module
from ..base import known_names
from ..base.errors import Declined
from ..base.findings import Finding
from ..fixes import editing, needed_imports
from ..loops import hazards, loop_call
from ..loops.folding import value_kinds

CODE = "NPU103"

_HUAWEIS = known_names.KnownFunction(
    "npu_dynamic_rnn",
    tuple(f"{package}.{known_names.ASCEND_RNN}" for package in known_names.ASCEND_PACKAGES),
    known_names.STATIC_RNN.parameters,
)


def check(module: Module) -> Iterator[Finding]:
    for call in module.possible_calls(_HUAWEIS):
        if module.names.must_be(call.func, _HUAWEIS):
            try:
                yield _finding(module, call)
            except Declined as why:
                yield module.finding(call, CODE, f"Huawei's npu_dynamic_rnn left alone: {why}")


def _finding(module: Module, call: cst.Call) -> Finding:
    cell, inputs = loop_call.required_arguments(call, _HUAWEIS, ("cell", "inputs"))
    if value_kinds.may_be_list(module.program, inputs.value):
        raise Declined("its inputs may be a list, which ours would read as a nest; stack them")
    notes = hazards.assess(module, call, [cell.value], inputs.value)
    ours = f"{needed_imports.name_for(module, 'npu_rnn')}.npu_dynamic_rnn"
    return module.finding(
        call,
        CODE,
        "Huawei's npu_dynamic_rnn can become tfnpu's",
        tuple(editing.rename_function(module.tree, call, ours)),
        notes=tuple(notes),
        needs=("npu_rnn",),
    )
