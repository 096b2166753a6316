"""`static_state_saving_rnn` copies its cell into the graph once for every step.

It reads a state from the state saver, runs `static_rnn`, and saves the new state. The read and the
save must become separate statements, so the change is left to you.

## The way forward

```python
outputs, state = tf.nn.static_state_saving_rnn(cell, steps, saver, "h", lengths)
```

becomes, by hand,

```python
from tfnpu import npu_rnn

outputs, state = npu_rnn.npu_dynamic_rnn(
    cell, npu_rnn.stack_steps(steps), saver.state("h"), sequence_length=lengths
)
with tf.control_dependencies([saver.save_state("h", state)]):
    outputs, state = npu_rnn.unstack_steps(tf.identity(outputs)), tf.identity(state)
```

For a state of several parts, such as an LSTM's, read and save each part under its own name.
"""

from collections.abc import Iterator

from ..analysis import references
from ..analysis.module import Module
from ..base.findings import Finding

CODE = "NPU006"

_MESSAGE = (
    "static_state_saving_rnn left alone: give npu_rnn.npu_dynamic_rnn the saver's state(name) "
    "as its initial state, and make the results depend on save_state(name, state)"
)


def check(module: Module) -> Iterator[Finding]:
    for reference in references.uses_of(module, "static_state_saving_rnn"):
        yield module.finding(reference, CODE, _MESSAGE)
