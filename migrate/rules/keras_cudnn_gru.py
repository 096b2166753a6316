"""Keras's `CuDNNGRU` layer runs only on an NVIDIA GPU.

Keras's own `GRU` computes the same on any device, given two arguments. The layers lay out their
weights differently, so the change is left to you.

## The way forward

```python
layer = tf.keras.layers.CuDNNGRU(units, return_sequences=True)
```

becomes, by hand,

```python
layer = tf.keras.layers.GRU(
    units, return_sequences=True, reset_after=True, recurrent_activation="sigmoid"
)
```

Pass both arguments explicitly: with TensorFlow 1's defaults the layer computes something else.

In Keras 2, `model.load_weights` converts the weights in an `.h5` file to the new layout.
`set_weights` and TensorFlow checkpoints do not, and nor does Keras 3. On any version,
`tfnpu.GRU.from_weights("model.h5")` gives a layer with the converted weights.
"""

from collections.abc import Iterator

from ..analysis import references
from ..analysis.module import Module
from ..base.findings import Finding

CODE = "NPU005"

_MESSAGE = (
    "CuDNNGRU left alone: it needs an NVIDIA GPU; write GRU(..., reset_after=True, "
    "recurrent_activation='sigmoid') and load its weights from an .h5 file"
)


def check(module: Module) -> Iterator[Finding]:
    for reference in references.uses_of(module, "CuDNNGRU"):
        yield module.finding(reference, CODE, _MESSAGE)
