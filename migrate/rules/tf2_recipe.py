"""TensorFlow 1 code does not follow TensorFlow's recipe for running on 2. Needs `--tf2`.

With the recipe, the same file runs on TensorFlow 1.15, 2.6.5 and the newest release, and keeps
1.15's graphs, variables, control flow and shapes.

## Example

```python
import tensorflow as tf
from tensorflow.keras.layers import LSTM

x = tf.placeholder(tf.float32, [None, 5, 3])
```

becomes

```python
import os
os.environ["TF_USE_LEGACY_KERAS"] = "1"
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
from tensorflow.compat.v1.keras.layers import LSTM

x = tf.placeholder(tf.float32, [None, 5, 3])
```

- TensorFlow reads the variable once, as it loads. So it is set above the first import that could
  load it, in every file that imports TensorFlow and in every script that imports such a file.
- Public names come from `compat.v1`, also in `from` imports. TensorFlow 2's own have other
  defaults, such as an LSTM's `recurrent_activation`.
- 1.15's `compat.v1` has no `compat.v1` or `contrib` in it. `tf.compat.v1.x` becomes `tf.x`, and
  what remains of `tf.contrib` is reached through `import tensorflow`.
- `keras` and `tensorflow.python.keras` become `tf.keras`, the only Keras 2 that all three have.
  If the project uses a part of `keras` that `tf.keras` lacks, or a plug-in such as
  `keras_contrib`, all of `keras` stays and [NPU203](NPU203.md) reports it.
- If a file calls `tf.enable_eager_execution()` or a similar switch at its top level, only that file
  gets `disable_v2_behavior()`. A later call from another file would undo the switch.

[The manual](../migrate.md#which-files-change) says which files count as TensorFlow 1 code.

Notes name what Keras 2 changed regardless: the sign of the cosine loss, and the starting value of
the optimizer `"adagrad"`. Another says that `CuDNNLSTM` still needs a GPU.

## Checkpoints of Keras's RNN layers

TensorFlow 2 calls 1.15's `lstm/kernel` `lstm/lstm_cell/kernel`, and a note says so. Only what
restores by variable name is affected. Give the `Saver` the old names:

```python
names = {re.sub("/[^/]+_cell[_0-9]*/", "/", v.op.name): v for v in layer.weights}
others = {v.op.name: v for v in tf.global_variables() if v not in layer.weights}
tf.train.Saver({**others, **names}).restore(session, path)
```
"""

from collections.abc import Iterator

from ..base.findings import Finding
from ..base.options import RECIPE_CODE
from ..upgrade.plan import Plan

CODE = RECIPE_CODE


def check(plan: Plan) -> Iterator[Finding]:
    return (finding for finding in plan.fixes if finding.code == CODE)
