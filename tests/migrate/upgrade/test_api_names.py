"""Checks the tables of names against the TensorFlow that is installed."""

import functools
import importlib

import pytest
import tensorflow as tf

from tests.markers import thorough
from tests.migrate.execution import ROOT
from tfnpu._src import compat
from tfnpu_migrate.base import api_names, new_homes

pytestmark = [
    pytest.mark.default_on("tf_keras", "tf26", "tf115"),
    pytest.mark.skipif(compat.KERAS_3, reason="the tables are for Keras 2"),
]
on_1_15 = pytest.mark.skipif(not compat.TENSORFLOW_1, reason="the originals need 1.15")


def find(path):
    """The object, or None if it is missing. A path may mix modules and attributes."""
    parts = path.split(".")
    for length in range(1, len(parts) + 1):
        try:
            module = importlib.import_module(".".join(parts[:length]))
            return functools.reduce(getattr, parts[length:], module)
        except (AttributeError, ImportError):
            pass
    return None


def has(path):
    missing = object()
    names = path.split(".")[1:]
    return functools.reduce(lambda x, name: getattr(x, name, missing), names, tf) is not missing


@pytest.mark.parametrize(("section", "is_in_1_15"), [("tf1_only", True), ("tf2_only", False)])
def test_the_signs_of_a_version(section, is_in_1_15):
    expected = is_in_1_15 == compat.TENSORFLOW_1
    assert [path for path in api_names.sections()[section] if has(path) != expected] == []


def test_the_names_of_keras_can_be_imported():
    for path in api_names.sections()["keras"]:
        module, _, name = new_homes.in_v1(path).rpartition(".")
        assert hasattr(importlib.import_module(module), name), path


@on_1_15
def test_the_private_names_that_are_gone_were_there():
    private = [path for path in api_names.sections()["gone"] if ".python." in path]
    assert private and [path for path in private if find(path) is None] == []


def test_every_new_home_exists():
    homes = map(new_homes.in_v1, set(new_homes.HOMES.values()))
    assert [path for path in homes if find(path) is None] == []


def test_a_sample_program_uses_every_name_of_tf_slim():
    code = (ROOT / "tests" / "data" / "upgrade" / "slim_names.py").read_text()
    names = {path.partition(".")[2] for path in new_homes.HOMES.values() if "tf_slim" in path}
    assert [name for name in names if f".{name}(" not in code and f"@{name}" not in code] == []


@on_1_15
@thorough
def test_a_name_that_moves_within_tensorflow_is_the_same_object():
    moves = {old: new for old, new in new_homes.HOMES.items() if new.startswith("tensorflow.")}
    pairs = {old: (find(old), find(new)) for old, new in moves.items() if "is_sequence" not in old}
    assert [old for old, (before, after) in pairs.items() if before not in (None, after)] == []
