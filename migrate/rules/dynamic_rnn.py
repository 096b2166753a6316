"""`dynamic_rnn` is a loop, but has none of tfnpu's engines. Needs `--dynamic-rnn`.

`npu_rnn.dynamic_rnn` takes the same arguments, makes the same variables and returns the same
results. It runs the cell on the fast engines, or builds a graph that suits an NPU. A cell that
would compute something else there [stays on TensorFlow's loop](../loop.md#in-place-of-dynamic_rnn).

## Example

```python
outputs, state = tf.nn.dynamic_rnn(cell, x, lengths, dtype=tf.float32)
```

becomes

```python
outputs, state = npu_rnn.dynamic_rnn(cell, x, lengths, dtype=tf.float32)
```

Only the name changes, so `*args`, `**kwargs` and the function as a value are rewritten too. A
`tf` that is imported from one of the project's modules is taken for TensorFlow, with a note.

## When a call is left alone

- The name is not sure to be TensorFlow's function, or the file replaces or compares that function.
- A string in the file names an op inside the loop, such as `"rnn/while/Exit_3"`. Give the result a
  name of your own with `tf.identity`, and use that. See [Hazards](../hazards.md#dynamic_rnn).
- The file uses a tool that copies or rewrites the graph, such as TFLite's converter.

## Unsafe fix

A `dynamic_rnn` imported from the project's own code is rewritten only with `--unsafe-fixes`, and
only if the call passes TensorFlow's parameters, by keyword after the inputs. Such copies are mostly
made to change the loop, so compare yours with TensorFlow's first.
"""

from collections.abc import Iterator

from ..analysis.module import Module
from ..base import known_names
from ..base.findings import Finding
from ..loops import drop_in

CODE = "NPU011"


def check(module: Module) -> Iterator[Finding]:
    return drop_in.check(module, CODE, known_names.DYNAMIC_RNN)
