"""`bidirectional_dynamic_rnn` is two loops without tfnpu's engines. Needs `--dynamic-rnn`.

`npu_rnn.bidirectional_dynamic_rnn` takes the same arguments, makes the same variables and returns
the same pair of outputs and pair of states.

## Example

```python
(fw, bw), states = tf.nn.bidirectional_dynamic_rnn(ahead, behind, x, lengths, dtype=tf.float32)
```

becomes

```python
(fw, bw), states = npu_rnn.bidirectional_dynamic_rnn(ahead, behind, x, lengths, dtype=tf.float32)
```

## When a call is left alone

For the same reasons as `dynamic_rnn` (NPU011).

## Unsafe fix

A function of this name that is imported from the project's own code is rewritten only with
`--unsafe-fixes`, as for NPU011.
"""

from collections.abc import Iterator

from ..analysis.module import Module
from ..base import known_names
from ..base.findings import Finding
from ..loops import drop_in

CODE = "NPU012"


def check(module: Module) -> Iterator[Finding]:
    return drop_in.check(module, CODE, known_names.BIDIRECTIONAL_DYNAMIC_RNN)
