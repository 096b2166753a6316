"""A name from `tf.contrib` or a private module now lives elsewhere. Needs `--tf2`.

Each replacement has the original's variable names and numbers, so checkpoints still load.

## Example

```python
import tensorflow.compat.v1 as tf
from tensorflow.contrib import layers, rnn

cell = rnn.OutputProjectionWrapper(rnn.GRUCell(8), 3)
logits = layers.fully_connected(state, 2)
```

becomes

```python
import tensorflow.compat.v1 as tf
import tf_slim as layers
from tfnpu import contrib

cell = contrib.rnn.OutputProjectionWrapper(tf.nn.rnn_cell.GRUCell(8), 3)
logits = layers.fully_connected(state, 2)
```

## The new homes

- `tf.nn.rnn_cell` and `tf.nn`: the cells, wrappers and loops that `contrib.rnn` only passed on.
- `tfnpu.contrib`: the projection and embedding wrappers, the layer-norm, block and cuDNN cells and
  layers, `stack_bidirectional_*`, and the plain decoders and losses of the `seq2seq` packages.
- `tf_slim`: dense, convolution, pooling and dropout layers, `layer_norm`, `instance_norm`,
  `group_norm`, initializers, regularizers, `arg_scope` and the variable getters.
- `tf`: `contrib.framework.nest`, `contrib.util`, and private names that have moved, such as
  `rnn_cell_impl.RNNCell`, `control_flow_ops.cond` and `layers.core.Dense`.

Imports, aliases and base classes are followed. A name in a string, as in `eval`, is only reported.

## When a name is left alone

[NPU203](NPU203.md) reports each of these.

- Contrib's `arg_scope` cannot see the layers of `tf_slim`, nor the other way round. If the project
  uses one that cannot move, such as `batch_norm`, the others stay with it.
- The name is a module that is passed around as a value, or that another file imports from this one.
"""

from collections.abc import Iterator

from ..base.findings import Finding
from ..base.options import NEW_HOME_CODE
from ..upgrade.plan import Plan

CODE = NEW_HOME_CODE


def check(plan: Plan) -> Iterator[Finding]:
    return (finding for finding in plan.fixes if finding.code == CODE)
