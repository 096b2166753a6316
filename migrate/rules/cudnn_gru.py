"""`tf.contrib.cudnn_rnn.CudnnGRU` runs only on an NVIDIA GPU.

`--tf2` moves it to `tfnpu.contrib.cudnn_rnn.CudnnGRU`, which takes the same arguments, restores the
original's checkpoints and runs on any device. See [NPU202](NPU202.md).

The original keeps all its weights in one opaque buffer, and ours does not, so the change is not
made by default. Its checkpoints also hold the weights of one `CudnnCompatibleGRUCell` for each
layer, which the code below restores with a plain `tf.train.Saver`.

## By hand

```python
outputs, (state,) = tf.contrib.cudnn_rnn.CudnnGRU(layers, units)(x)
```

becomes

```python
from tfnpu import CudnnCompatibleGRUCell, npu_rnn

with tf.variable_scope("cudnn_gru"):  # The layer's name.
    cell = tf.nn.rnn_cell.MultiRNNCell([CudnnCompatibleGRUCell(units) for _ in range(layers)])
    outputs, states = npu_rnn.npu_dynamic_rnn(cell, x, dtype=tf.float32)
state = tf.stack(states)
```

- Keep the `MultiRNNCell` even for one layer: it is part of the variables' names.
- For `direction="bidirectional"`, put the loop of NPU007 in that scope, with these cells.
- `dropout` acts between layers. Wrap each cell but the first in
  `DropoutWrapper(cell, input_keep_prob=1 - dropout)` while training.
- A new cell starts its gate biases at one, where `CudnnGRU` starts them at zero.

In Keras code, `tfnpu.GRU.from_weights("model.ckpt", time_major=True, return_sequences=True)`
gives a layer with the trained weights, for any number of layers and directions.
"""

from collections.abc import Iterator

from ..analysis import references
from ..analysis.module import Module
from ..base.findings import Finding

CODE = "NPU004"

_MESSAGE = (
    "CudnnGRU left alone: it needs an NVIDIA GPU; --tf2 moves it to "
    "tfnpu.contrib.cudnn_rnn.CudnnGRU, which loads its checkpoints on any device"
)


def check(module: Module) -> Iterator[Finding]:
    for reference in references.uses_of(module, "CudnnGRU"):
        yield module.finding(reference, CODE, _MESSAGE)
