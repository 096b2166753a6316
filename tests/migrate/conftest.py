import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite(
    "tests.migrate.execution", "tests.migrate.checks", "tests.migrate.placing"
)

# The codemod needs Python 3.10. These files do not import it, and belong on the old stacks too.
_FOR_EVERY_PYTHON = {
    "test_dynamic_programs.py",
    "test_api_names.py",
    "test_main.py",
    "test_placed_scripts.py",
    "test_programs.py",
    "test_random_programs.py",
    "test_upgraded_programs.py",
}

if sys.version_info < (3, 10):
    _tests = Path(__file__).parent.rglob("test_*.py")
    collect_ignore = [str(path) for path in _tests if path.name not in _FOR_EVERY_PYTHON]


def pytest_itemcollected(item):
    # tf_keras differs from keras3 only in Keras, which matters only to code that runs.
    if item.path.name not in ("test_api_names.py", "test_programs.py", "test_upgraded_programs.py"):
        item.add_marker(pytest.mark.default_on("keras3", "tf26", "tf115"))


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
