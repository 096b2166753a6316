"""`stack_bidirectional_rnn` copies every layer's two cells into the graph once for every step.

It is a Python loop over `static_bidirectional_rnn`. `--tf2` moves it to
`tfnpu.contrib.rnn.stack_bidirectional_rnn`, which takes the same arguments and makes the same
variables. See [NPU202](NPU202.md).

## By hand

```python
outputs, states_fw, states_bw = tf.contrib.rnn.stack_bidirectional_rnn(
    cells_fw, cells_bw, steps, dtype=tf.float32, sequence_length=lengths
)
```

becomes, with the same variables,

```python
from tfnpu import npu_rnn

outputs, states_fw, states_bw = npu_rnn.stack_steps(steps), (), ()
with tf.variable_scope("stack_bidirectional_rnn"):
    for layer, (fw, bw) in enumerate(zip(cells_fw, cells_bw)):
        with tf.variable_scope(f"cell_{layer}") as scope:
            outputs, state_fw, state_bw = npu_rnn.npu_bidirectional_dynamic_rnn(
                fw, bw, outputs, dtype=tf.float32, sequence_length=lengths, scope=scope
            )
        states_fw, states_bw = (*states_fw, state_fw), (*states_bw, state_bw)
outputs = npu_rnn.unstack_steps(outputs)
```

To load the checkpoint of a bidirectional `CudnnGRU` (NPU004), leave out `scope=scope`.
"""

from collections.abc import Iterator

from ..analysis import references
from ..analysis.module import Module
from ..base.findings import Finding

CODE = "NPU007"

_MESSAGE = (
    "stack_bidirectional_rnn left alone: --tf2 moves it to "
    "tfnpu.contrib.rnn.stack_bidirectional_rnn, which has the same variables"
)


def check(module: Module) -> Iterator[Finding]:
    for reference in references.uses_of(module, "stack_bidirectional_rnn"):
        yield module.finding(reference, CODE, _MESSAGE)
