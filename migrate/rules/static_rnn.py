"""`static_rnn` copies its cell into the graph once for every step.

Long sequences then make a graph that is slow to build and to compile.
`npu_rnn.npu_dynamic_rnn` computes the same values in one loop, with the same variables.

## Example

```python
steps = tf.unstack(x, axis=1)
outputs, state = tf.nn.static_rnn(cell, steps, dtype=tf.float32)
outputs = tf.stack(outputs, axis=1)
```

becomes

```python
outputs, state = npu_rnn.npu_dynamic_rnn(cell, inputs=x, dtype=tf.float32, time_major=False)
```

Where the code needs its lists, it keeps them:

```python
outputs, state = npu_rnn.npu_dynamic_rnn(cell, npu_rnn.stack_steps(steps), dtype=tf.float32)
outputs = npu_rnn.unstack_steps(outputs)
```

## When a call is left alone

- The name is not sure to be TensorFlow's function, or the call is inside a copy of it.
- `*` or `**` hides the cell or the inputs. Pass those two explicitly.
- A loop could compute something else: the cell's Python code has side effects, dropout has a
  `seed`, or a gradient is taken with respect to single steps or of another gradient.
- Other code needs the unrolled graph: it feeds single steps, names their ops, or uses a tool that
  takes no loop. See [Hazards](../hazards.md).

## Unsafe fix

A `static_rnn` imported from the project's own code is rewritten only with `--unsafe-fixes`. An
edited copy may name its variables differently, so check that your checkpoints still load.
"""

from collections.abc import Iterator

from ..analysis.module import Module
from ..base import known_names
from ..base.findings import Finding
from ..loops import loop_call

CODE = "NPU001"

_REWRITE = loop_call.Rewrite(
    CODE,
    known_names.STATIC_RNN,
    "npu_dynamic_rnn",
    cells=("cell",),
    states=("state",),
    on_ascend=True,
)


def check(module: Module) -> Iterator[Finding]:
    return loop_call.check(module, _REWRITE)
