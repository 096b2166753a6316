"""`static_bidirectional_rnn` copies both cells into the graph once for every step.

`npu_rnn.npu_bidirectional_dynamic_rnn` computes the same values in two loops, with the same
variables.

## Example

```python
steps = tf.unstack(x)
outputs, _, _ = tf.nn.static_bidirectional_rnn(ahead, behind, steps, dtype=tf.float32)
outputs = tf.stack(outputs)
```

becomes

```python
outputs, _, _ = npu_rnn.npu_bidirectional_dynamic_rnn(ahead, behind, inputs=x, dtype=tf.float32)
```

Where the code needs its lists, `npu_rnn.stack_steps` and `npu_rnn.unstack_steps` keep them.

## When a call is left alone

For the same reasons as `static_rnn` (NPU001), and under `--target ascend`, because Huawei's
`npu_rnn` has no bidirectional function.

## Unsafe fix

A function of this name that is imported from the project's own code is rewritten only with
`--unsafe-fixes`. An edited copy may name its variables differently.
"""

from collections.abc import Iterator

from ..analysis.module import Module
from ..base import known_names
from ..base.findings import Finding
from ..loops import loop_call

CODE = "NPU002"

_REWRITE = loop_call.Rewrite(
    CODE,
    known_names.STATIC_BIDIRECTIONAL_RNN,
    "npu_bidirectional_dynamic_rnn",
    cells=("cell_fw", "cell_bw"),
    states=("state_fw", "state_bw"),
    on_ascend=False,
)


def check(module: Module) -> Iterator[Finding]:
    return loop_call.check(module, _REWRITE)
