"""The attributes and containers in which Keras keeps track of a layer. All are private."""

from __future__ import annotations

import functools
from typing import Any

from .versions import keras

# The attributes of a layer that `add_loss` and `add_update` fill. Keras offers no public way to
# take those additions back.
FILLED_BY_CELLS = {"_losses", "_updates", "eager_losses"}
# A layer in the style of TensorFlow 1 notes its variable scope in these at each call.
_SCOPE_ATTRIBUTES = {"_always_reuse_variable_scope", "_current_scope", "_scope"}


def is_keras_bookkeeping(attribute: str) -> bool:
    """Whether Keras, and not a subclass's own code, writes this attribute of a layer."""
    # Keras adds attributes with these two prefixes after the constructor has run.
    is_added_later = attribute.startswith(("_self_", "_build_")) or attribute in _SCOPE_ATTRIBUTES
    return is_added_later or attribute in _plain_layer_attributes()


@functools.lru_cache(maxsize=None)
def _plain_layer_attributes() -> frozenset[str]:
    return frozenset(vars(keras.layers.Layer(name="plain")))


def replace_items(container: Any, items: Any) -> None:
    """Refill a list, set or deque, bypassing the tracking wrapper that Keras may have added."""
    if hasattr(container, "_last_wrapped_list_snapshot"):
        # TensorFlow refuses to checkpoint a tracked list after it has seen an item removed.
        container._storage[:] = items
        container._last_wrapped_list_snapshot = list(items)
    elif isinstance(container, list):
        list.__setitem__(container, slice(None), items)
    else:
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(items)
