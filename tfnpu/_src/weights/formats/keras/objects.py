"""Describes a layer or model in memory as a file would, whichever Keras it belongs to."""

from __future__ import annotations

import json
from typing import Any, Iterator

from .cells import Group, layout_of
from .saved import Paths, Saved

_OWN_CALL = (
    "{!r} connects its layers in code, which is not read. Each is listed apart, and any initial "
    "state that it is given is unknown."
)
_NAMESAKE = (
    "{!r} is a subclass of Keras's {} with the same name. If it changes what that computes, these "
    "weights compute something else."
)


def recognises_object(source: Any) -> bool:
    return _module_of(source, "Layer") is not None


def as_saved(source: Any) -> tuple[Saved, list[str]]:
    """Also returns notes on what its config does not show."""
    notes: list[str] = []
    version = "3" if _module_of(source, "Layer") == "keras.src.layers.layer" else "2.15"
    if _is_recurrent(source):
        config, groups = _container([source], notes), _groups(source, ("layers", source.name))
    else:
        config, groups = _config(source, notes), _groups(source, ())
    notes += [_NAMESAKE.format(layer.name, type(layer).__name__) for layer in _namesakes(source)]
    return Saved(list(groups), Paths.NAMES, config, version), notes


def _namesakes(source: Any) -> Iterator[Any]:
    """The subclasses that have their base's name, which is all that a config of Keras 2 has."""
    cls = type(source)
    is_stock = cls.__module__.split(".")[0] in ("keras", "tensorflow", "tf_keras", "tfnpu")
    if not is_stock and _is_recurrent(source) and _module_of(source, cls.__name__):
        yield source
    for layer in _inner_layers(source):
        yield from _namesakes(layer)


def _module_of(source: Any, *class_names: str) -> str | None:
    """The module of the Keras class of such a name that `source` is an instance of."""
    for cls in type(source).__mro__:
        if cls.__name__ in class_names and "keras" in cls.__module__:
            return cls.__module__
    return None


def _is_recurrent(layer: Any) -> bool:
    is_wrapper = _module_of(layer, "RNN", "Bidirectional", "TimeDistributed") is not None
    return is_wrapper or hasattr(layer, "state_size") or hasattr(layer, "cells")


def _config(layer: Any, notes: list[str]) -> Any:
    is_graph = _module_of(layer, "Sequential", "Functional") or getattr(
        layer, "_is_graph_network", False
    )
    if is_graph or _is_recurrent(layer):
        cls = type(layer)
        try:
            config = json.loads(json.dumps(layer.get_config(), default=_plain))
        except Exception:  # A custom layer inside it may have no config.
            pass
        else:
            module = cls.__module__.replace("tensorflow.python.", "")
            return {"class_name": cls.__name__, "module": module, "config": config}
    inner = [] if _is_recurrent(layer) else _inner_layers(layer)
    if any(layout_of(group.shapes) for each in inner for group in _groups(each, ())):
        notes.append(_OWN_CALL.format(layer.name))
    return _container(inner, notes)


def _plain(value: Any) -> Any:
    """Keras 2 wraps the dicts that a layer keeps, such as the config of a `backward_layer`."""
    return dict(value.items()) if hasattr(value, "items") else repr(value)


def _container(layers: list[Any], notes: list[str]) -> Any:
    """The config of a model that holds `layers` and is not known to connect them."""
    configs = [{**_config(each, notes), "name": each.name, "inbound_nodes": []} for each in layers]
    return {"class_name": "Functional", "config": {"layers": configs, "output_layers": []}}


def _inner_layers(layer: Any) -> list[Any]:
    if hasattr(layer, "_flatten_layers"):
        return list(layer._flatten_layers(recursive=False, include_self=False))
    held = [each for item in layer._layers for each in getattr(item, "_layers", None) or [item]]
    return list(filter(recognises_object, getattr(layer, "layers", held)))


def _groups(layer: Any, path: tuple[str, ...]) -> Iterator[Group]:
    attributes = ("forward_layer", "backward_layer") if hasattr(layer, "forward_layer") else ()
    attributes = attributes or (("cell", "layer") if _is_recurrent(layer) else ())
    inner: list[tuple[tuple[str, ...], Any]] = [
        ((name,), getattr(layer, name))
        for name in attributes
        if recognises_object(getattr(layer, name, None))
    ]
    inner += [(("cells", str(n)), cell) for n, cell in enumerate(getattr(layer, "cells", ()))]
    inner = inner or [(("layers", each.name), each) for each in _inner_layers(layer)]
    for parts, each in inner:
        yield from _groups(each, path + parts)
    if _is_recurrent(layer) and not inner:
        # The cuDNN layers have no cell, and hold the weights themselves.
        own = (*path, "cell") if _module_of(layer, "RNN") else path
        shapes = [tuple(map(int, weight.shape)) for weight in layer.weights]
        yield Group(own, shapes, lambda: [_widened(array) for array in layer.get_weights()])


def _widened(array: Any) -> Any:
    return array.astype("float32" if array.dtype.name == "bfloat16" else array.dtype)
