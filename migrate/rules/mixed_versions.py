"""A project mixes TensorFlow 1 and TensorFlow 2 code. Needs `--tf2`.

`disable_v2_behavior()` and the choice of Keras act on a whole process, so they cannot suit both.
The TensorFlow 1 files are rewritten. These are left as they are, and reported:

- A file that has both kinds of code, such as `tf.Session` and `tf.random.set_seed`. Replace one.
- A file that runs in one process with both kinds of code, through imports. Port one side, or give
  each its own copy of the files that they share.
- A file that shows no sign of either version and imports no file that does, in a folder that has
  both. If it is TensorFlow 1 code, pass it again together with only the TensorFlow 1 files. If not,
  add `# tfnpu-migrate: noqa: NPU204` to it.
- A file that shows no sure sign, is near TensorFlow 1 or `compat.v1` code, and makes one of the
  calls below. If it is TensorFlow 1 code, write `import tensorflow.compat.v1 as tf`, make the call
  through that `tf`, and run again. If not, pass the arguments by name, or add the `noqa`.

| Call | TensorFlow 1 | TensorFlow 2 |
| --- | --- | --- |
| `tf.nn.dropout(x, p)` | `keep_prob=p` | `rate=p` |
| Keras's `LSTM`, `GRU` and their cells | `recurrent_activation="hard_sigmoid"` | `"sigmoid"` |
| Keras's `GRU` | `reset_after=False` | `True` |
| `tf.image.resize` | Samples at the pixels' corners | At their centres |

Scripts of both kinds that share no such file can stay side by side. The closing summary says that
the project has both.
"""

from collections.abc import Iterator

from ..base import known_names
from ..base.findings import Finding
from ..base.options import MIXED_CODE
from ..upgrade.plan import Plan
from ..upgrade.symbols import modules_of

CODE = MIXED_CODE


def check(plan: Plan) -> Iterator[Finding]:
    script = plan.script
    imports = [place.statement for place in script.symbols.imports]
    loaders = [node for node in imports if any(map(known_names.loads_tensorflow, modules_of(node)))]
    for node in (loaders or imports)[:1]:
        if script.role.conflict and script.allows(CODE, node):
            yield script.finding(node, CODE, f"this file is left alone: {script.role.conflict}")
