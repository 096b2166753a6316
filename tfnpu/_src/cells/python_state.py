"""Snapshots the Python values that a cell can reach, to detect and undo its side effects."""

from __future__ import annotations

import argparse
import collections
import collections.abc
import dataclasses
import functools
import io
import numbers
import operator
import pickle
import random
import threading
import types
from typing import Any, Callable, Iterable, Iterator

import numpy as np
import tensorflow as tf

from .. import compat
from .authorship import is_users

_ABSENT = object()
_CONTAINERS = (list, set, collections.deque)
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
# Larger containers are data, such as a vocabulary. They are restored, but not searched.
_MOST_ITEMS_SEARCHED = 1000
_MOST_NUMBERS_COPIED = 100_000
# These only hold what their owner puts there.
_NAMESPACES = (types.SimpleNamespace, argparse.Namespace, threading.local, tf.Module)
# Code with one of these names can act in another way at each call, and leave no sign of it.
_UNPREDICTABLE = {"executing_eagerly", "default_rng", "SystemRandom", "urandom"}


@dataclasses.dataclass(frozen=True)
class _Slot:
    """A place that holds a value or items, and what it held when the snapshot was taken."""

    name: str
    is_users: bool
    read: Callable[[], Any]
    write: Callable[[Any], None]
    saved: Any


class _Items(tuple):  # type: ignore[type-arg]
    """A container's contents, as opposed to a value that is a tuple."""


class _Pickled(bytes):
    """A copy of a value that changes in place."""


class Snapshot:
    """The attributes, containers, globals and closures that are within reach of some cells.

    Attributes:
        iterators: The names of the unfinished iterators in reach, whose position cannot be saved.
        unpredictable: The calls in reach that may give a new answer though nothing has changed.
    """

    def __init__(self, cells: Iterable[Any]) -> None:
        self.iterators: list[str] = []
        self.unpredictable: list[str] = []
        self._slots: list[_Slot] = []
        self._mappings: list[tuple[str, Any, set[Any], bool]] = []
        self._seen: dict[int, Any] = {}
        self._queue = collections.deque((type(cell).__name__, cell, True) for cell in cells)
        while self._queue:
            self._visit(*self._queue.popleft())

    def reaches_users_code(self) -> bool:
        def module_of(value: Any) -> Any:
            if isinstance(value, types.FunctionType):
                return value.__globals__.get("__name__")
            return (value if isinstance(value, type) else type(value)).__module__

        return any(is_users(module_of(value)) for value in self._seen.values())

    def layers(self) -> list[Any]:
        return [each for each in self._seen.values() if isinstance(each, compat.keras.layers.Layer)]

    def holds_a_seed(self) -> bool:
        seeds = [slot.saved for slot in self._slots if slot.name.endswith("seed")]
        partials = [each for each in self._seen.values() if isinstance(each, functools.partial)]
        seeds += [partial.keywords.get("seed") for partial in partials]
        return any(seed is not None for seed in seeds)

    def restore(self) -> None:
        for slot, _ in list(self._changed()):
            slot.write(slot.saved)

    def rewind_steps(self) -> None:
        """Undo what the cell's steps changed since the snapshot, but keep what `build` made."""
        for slot, now in list(self._changed()):
            is_counter = _is_number(slot.saved) and _is_number(now)
            is_collection = isinstance(now, (tuple, *_CONTAINERS)) and isinstance(slot.saved, tuple)
            is_kept_tensor = _is_tensor(now) and slot.saved is not _ABSENT
            if slot.is_users and (
                is_counter or is_kept_tensor or (is_collection and not _holds_weights(now))
            ):
                slot.write(slot.saved)

    def effects(self) -> dict[str, Any]:
        """What changed since the snapshot, by name: a number, a count of items, or a tensor."""
        found = {}
        for slot, now in self._changed():
            if slot.is_users and (_is_number(now) or _is_tensor(now)):
                found[slot.name] = now
            elif slot.is_users and isinstance(now, (tuple, dict, *_CONTAINERS)):
                found[f"len({slot.name})"] = len(now)
        return found

    def plain_effects(self) -> set[str]:
        """The names of the `effects` that are numbers, or containers of numbers and strings."""
        found = set()
        for slot, now in self._changed():
            if _is_number(now):
                found.add(slot.name)
            elif isinstance(now, (tuple, dict, *_CONTAINERS)):
                leaves = tf.nest.flatten(list(now.values() if isinstance(now, dict) else now))
                if all(isinstance(leaf, (numbers.Number, str)) for leaf in leaves):
                    found.add(f"len({slot.name})")
        return found

    def changes(self) -> list[str]:
        """The names of all that the user's code has given another value since."""
        return [
            slot.name
            for slot, now in self._changed()
            if (slot.is_users or _is_setting(slot.name, now))
            and not _is_equal_plain_value(now, slot.saved)
        ]

    def _changed(self) -> Iterator[tuple[_Slot, Any]]:
        added = [
            _entry(name, mapping, key, users, _ABSENT)
            for name, mapping, keys, users in self._mappings
            for key in list(mapping)
            if key not in keys
        ]
        for slot in (*self._slots, *added):
            now = slot.read()
            if not _same(now, slot.saved):
                yield slot, now

    def _visit(self, name: str, value: Any, users: bool) -> None:
        if id(value) in self._seen or isinstance(value, (str, bytes, numbers.Number)):
            return
        self._seen[id(value)] = value
        if isinstance(value, dict):
            self._add_mapping(name + "[{!r}]", value, users)
        elif isinstance(value, _CONTAINERS):
            self._add_container(name, value, users)
        elif isinstance(value, tuple):
            self._search(name, value, users)
        elif isinstance(value, np.ndarray):
            self._add_array(name, value, users)
        elif isinstance(value, _GENERATORS) or value is random or value is np.random:
            self._add_generator(name, value, users)
        elif isinstance(value, collections.abc.Iterator) and not isinstance(value, io.IOBase):
            self.iterators += [name] if users and operator.length_hint(value, -1) else []
        elif isinstance(value, types.BuiltinMethodType):
            self._search(name, [value.__self__], users)
        elif isinstance(value, types.MethodType):
            self._search(name, [value.__self__, value.__func__], users)
        elif isinstance(value, functools.partial):
            self._search(name, [value.func, *value.args, *value.keywords.values()], users)
        elif isinstance(value, types.FunctionType):
            self._add_function(value)
        elif isinstance(value, type):
            self._add_class(value)
        elif _has_state(value):
            self._add_object(name, value, users)

    def _add(self, slot: _Slot) -> None:
        self._slots.append(slot)
        self._queue.append((slot.name, slot.saved, slot.is_users))

    def _search(self, name: str, items: Any, users: bool) -> None:
        if len(items) <= _MOST_ITEMS_SEARCHED:
            self._queue.extend((f"{name}[{n}]", item, users) for n, item in enumerate(items))

    def _add_mapping(self, name: str, mapping: Any, users: bool) -> None:
        self._mappings.append((name, mapping, set(mapping), users))
        if len(mapping) <= _MOST_ITEMS_SEARCHED:
            for key, value in list(mapping.items()):
                self._add(_entry(name, mapping, key, users, value))
            return
        keys = list(mapping)

        def read() -> _Items:
            return _Items(map(mapping.get, keys))

        def write(values: _Items) -> None:
            mapping.update(zip(keys, values))

        self._slots.append(_Slot(name[: name.rindex("{") - 1], users, read, write, read()))

    def _add_object(self, name: str, value: Any, users: bool) -> None:
        cls = type(value)
        is_own = is_users(cls.__module__) or (users and cls in _NAMESPACES)
        self._add_mapping(name + ".{}", getattr(value, "__dict__", {}), is_own)
        self._queue.append((name, cls, users))
        for base in cls.__mro__:
            if "__slots__" in vars(base) and is_users(base.__module__):
                for key, member in vars(base).items():
                    if isinstance(member, types.MemberDescriptorType):
                        self._add(_member(f"{name}.{key}", value, key))

    def _add_container(self, name: str, container: Any, users: bool) -> None:
        write = functools.partial(compat.replace_items, container)
        self._slots.append(_Slot(name, users, lambda: _Items(container), write, _Items(container)))
        self._search(name, container, users)

    def _add_array(self, name: str, array: Any, users: bool) -> None:
        if array.size <= _MOST_NUMBERS_COPIED and array.flags.writeable and array.dtype != object:
            write = functools.partial(np.copyto, array)
            self._add_copied(name, users, lambda: array, write)

    def _add_generator(self, name: str, generator: Any, users: bool) -> None:
        if isinstance(generator, np.random.Generator):
            read = functools.partial(getattr, generator.bit_generator, "state")
            write = functools.partial(setattr, generator.bit_generator, "state")
        elif hasattr(generator, "getstate"):
            read, write = generator.getstate, generator.setstate
        else:
            read, write = generator.get_state, generator.set_state
        self._add_copied(f"the random state of {name}", users, read, write)

    def _add_copied(
        self, name: str, users: bool, read: Callable[[], Any], write: Callable[[Any], None]
    ) -> None:
        """For a value that changes in place."""

        def copy() -> _Pickled:
            return _Pickled(pickle.dumps(read()))

        self._slots.append(_Slot(name, users, copy, lambda old: write(pickle.loads(old)), copy()))

    def _add_class(self, cls: type) -> None:
        for base in filter(lambda base: is_users(base.__module__), cls.__mro__):
            for key, value in vars(base).items():
                if isinstance(value, (staticmethod, classmethod, property)):
                    inner = value.fget if isinstance(value, property) else value.__func__
                    self._queue.append((key, inner, True))
                elif key == "__call__" or not key.startswith("__"):
                    read = functools.partial(vars(base).get, key)
                    write = functools.partial(setattr, base, key)
                    self._add(_Slot(f"{base.__name__}.{key}", True, read, write, value))

    def _add_function(self, function: Any) -> None:
        self._queue.append((function.__name__, getattr(function, "__wrapped__", None), True))
        names, namespace = _names_in(function.__code__), function.__globals__
        # Not `__module__`, which a decorator copies from the function that it wraps.
        if not is_users(namespace.get("__name__")):
            return
        self._add_mapping(function.__name__ + ".{}", vars(function), True)
        if function.__name__ != "build":
            self.unpredictable += sorted(names & _UNPREDICTABLE)
        used = [namespace[name] for name in names if name in namespace]
        # The function may import these itself, or draw from them through SciPy's `rvs`.
        if names & {"random", "numpy.random", "rvs"}:
            self._queue.extend([("np.random", np.random, True), ("random", random, True)])
        modules = [
            vars(m) for m in used if isinstance(m, types.ModuleType) and is_users(m.__name__)
        ]
        for holder in (namespace, *modules):
            for name in sorted(names & holder.keys()):
                self._add(_entry("{}", holder, name, True, holder[name]))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            read = functools.partial(_contents, cell)
            self._add(
                _Slot(name, True, read, functools.partial(setattr, cell, "cell_contents"), read())
            )
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        self._search(function.__name__, defaults, True)


def _entry(template: str, mapping: Any, key: Any, users: bool, saved: Any) -> _Slot:
    def write(value: Any) -> None:
        if value is _ABSENT:
            mapping.pop(key, None)
        else:
            mapping[key] = value

    if isinstance(key, str):
        is_own = users and not compat.is_keras_bookkeeping(key)
        users = is_own or key in compat.FILLED_BY_CELLS
    name = template[: template.rindex("{")] + template[template.rindex("{") :].format(key)
    return _Slot(name, users, lambda: mapping.get(key, _ABSENT), write, saved)


def _member(name: str, holder: Any, key: str) -> _Slot:
    """An attribute that a class declares in its `__slots__`."""

    def write(value: Any) -> None:
        if value is _ABSENT:
            delattr(holder, key)
        else:
            setattr(holder, key, value)

    read = functools.partial(getattr, holder, key, _ABSENT)
    return _Slot(name, True, read, write, read())


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable is not assigned yet.
        return None


def _names_in(code: types.CodeType) -> set[str]:
    inner = [_names_in(part) for part in code.co_consts if isinstance(part, types.CodeType)]
    return set(code.co_names).union(*inner)


def _has_state(value: Any) -> bool:
    if isinstance(value, types.ModuleType):
        return False
    return (
        isinstance(value, (compat.keras.layers.Layer, *_NAMESPACES))
        or is_users(type(value).__module__)
        or type(value).__name__ == "RandomGenerator"  # Keras 2 counts its seeds there.
    )


def _same(now: Any, saved: Any) -> bool:
    if isinstance(now, _Items):
        return len(now) == len(saved) and all(map(operator.is_, now, saved))
    return now == saved if isinstance(now, _Pickled) else now is saved


def _is_equal_plain_value(now: Any, saved: Any) -> bool:
    """Many cells store a size or a shape again at every step."""
    if isinstance(now, (list, tuple)) and type(now) is type(saved):
        return len(now) == len(saved) and all(map(_is_equal_plain_value, now, saved))
    plain = (numbers.Number, str, tf.TensorShape, tf.compat.v1.Dimension)
    return now is saved or (isinstance(now, plain) and repr(now) == repr(saved))


def _is_setting(name: str, value: Any) -> bool:
    """Whether this is a public number of a framework's object, such as a dropout layer's rate."""
    return _is_number(value) and not name.rpartition(".")[2].startswith("_")


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Number) and not isinstance(value, bool)


def _is_tensor(value: Any) -> bool:
    return tf.is_tensor(value) and not hasattr(value, "assign")


def _holds_weights(items: Any) -> bool:
    leaves = tf.nest.flatten(list(items))
    return any(hasattr(leaf, "assign") or hasattr(leaf, "variables") for leaf in leaves)
