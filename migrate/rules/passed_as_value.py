"""`static_rnn` or `static_bidirectional_rnn` is used as a value, so its calls are out of sight.

These functions take and return lists, but their replacements take and return tensors. Changing only
the name would change what every caller passes and gets.

## The way forward

```python
encode = functools.partial(tf.nn.static_rnn, dtype=tf.float32)
```

Write the call out, and run `tfnpu-migrate` again:

```python
def encode(cell, steps):
    return tf.nn.static_rnn(cell, steps, dtype=tf.float32)
```

A plain alias, such as `rnn = tf.nn.static_rnn`, is followed to its calls and needs no change.
"""

from collections.abc import Iterator

from ..analysis import references
from ..analysis.module import Module
from ..base import known_names
from ..base.findings import Finding

CODE = "NPU008"


def check(module: Module) -> Iterator[Finding]:
    for function in known_names.UNROLLED:
        for reference in references.uses_of(module, function.name):
            if not references.call_of(module, reference):
                yield module.finding(
                    reference,
                    CODE,
                    f"{function.name} left alone: it is used as a value; "
                    "call it in a function of your own, and run again",
                )
