"""Hooks for the whole suite, among them the choice of the tests that run by default."""

import gc
import os
import sys
from pathlib import Path

import pytest

from scripts.environments import STACKS

_TESTS = Path(__file__).parent / "tests"

# ONNX Runtime and OpenVINO would report their use over the network. They read these on import.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")


def pytest_addoption(parser):
    parser.addoption(
        "--thorough",
        action="store_true",
        help="also run the tests that the markers `thorough` and `default_on` leave out",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "thorough: runs only with --thorough, or when named")
    config.addinivalue_line(
        "markers", "default_on(*stacks): on other stacks, runs only with --thorough, or when named"
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--thorough"):
        return
    stack, named = _this_stack(), _named_tests(config)
    kept, left_out = [], []
    for item in items:
        runs = _runs_by_default(item, stack) or _is_named(item, named)
        (kept if runs else left_out).append(item)
    config.hook.pytest_deselected(items=left_out)
    items[:] = kept


def _this_stack():
    if sys.version_info >= (3, 10):
        return "tf_keras" if os.environ.get("TF_USE_LEGACY_KERAS") == "1" else "keras3"
    from tfnpu._src import compat  # Late, so that the codemod's tests need not wait for TensorFlow.

    return "tf115" if compat.TENSORFLOW_1 else "tf26"


def _runs_by_default(item, stack):
    """A test may have several markers, from its module, function and parameters. All must agree."""
    allowed = [marker.args for marker in item.iter_markers("default_on")]
    for names in allowed:
        if not names or not set(names) <= set(STACKS):
            raise pytest.UsageError(
                f"{item.nodeid}: default_on takes some of {', '.join(STACKS)}, but got {names}"
            )
    return not item.get_closest_marker("thorough") and all(stack in names for names in allowed)


def _named_tests(config):
    """The file and the name of each node id, such as `test_a.py::test_b`, on the command line."""
    parts = (argument.partition("::") for argument in config.args)
    folder = config.invocation_params.dir
    return [((folder / file).resolve(), name) for file, _, name in parts if name]


def _is_named(item, named):
    own = item.nodeid.partition("::")[2]
    return any(
        file == item.path.resolve() and (own == name or own.startswith((f"{name}[", f"{name}::")))
        for file, name in named
    )


# Keeps --doctest-modules from importing the tests' helpers, some of which need one stack. It is a
# hook because a `collect_ignore` list would be hidden by that of a nearer conftest.
def pytest_ignore_collect(collection_path):
    in_tests = _TESTS in collection_path.parents and collection_path.suffix == ".py"
    if in_tests and not collection_path.name.startswith(("test_", "__init__")):
        return True
    return None  # False would overrule the other reasons to ignore a path.


def pytest_runtest_logfinish():
    # Graphs leave millions of objects alive, which every later collection would walk again.
    gc.collect()
    gc.freeze()
