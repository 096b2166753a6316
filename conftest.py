"""Keep --doctest-modules from importing the tests' helpers, some of which need one stack."""

from pathlib import Path

_TESTS = Path(__file__).parent / "tests"


# A hook, because a `collect_ignore` list would be hidden by that of a nearer conftest.
def pytest_ignore_collect(collection_path):
    in_tests = _TESTS in collection_path.parents and collection_path.suffix == ".py"
    if in_tests and not collection_path.name.startswith(("test_", "__init__")):
        return True
    return None  # False would overrule the other reasons to ignore a path.
