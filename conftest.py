"""Hooks for the whole suite."""

import gc
from pathlib import Path

from tests.selection import needs_thorough

_TESTS = Path(__file__).parent / "tests"


def pytest_addoption(parser):
    parser.addoption(
        "--thorough", action="store_true", help="also run what tests/selection.py lists"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=[item for item in items if needs_thorough(item.nodeid)])
        items[:] = [item for item in items if not needs_thorough(item.nodeid)]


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
