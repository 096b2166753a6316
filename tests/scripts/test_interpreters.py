import pytest

from scripts.interpreters import SetupError, find_python
from tests.markers import independent_of_keras

pytestmark = independent_of_keras

VERSION = "3.0"  # Never that of the running interpreter.


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path / "pyenv"))


def program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_finds_it_on_the_path(tmp_path):
    python = program(tmp_path / "bin/python3.0", "echo 3.0")
    assert find_python([VERSION], tmp_path) == python


def test_looks_behind_a_pyenv_shim_that_refuses_to_run(tmp_path):
    program(tmp_path / "bin/python3.0", "exit 127")
    python = program(tmp_path / "pyenv/versions/3.0.1/bin/python", "echo 3.0")
    assert find_python([VERSION], tmp_path) == python


def test_falls_back_to_conda_forge(tmp_path):
    program(tmp_path / "bin/micromamba", f'echo "$@" > {tmp_path}/arguments')
    assert find_python([VERSION], tmp_path) == tmp_path / "3.0/bin/python"
    assert "conda-forge python=3.0" in (tmp_path / "arguments").read_text()


def test_says_how_to_get_a_missing_python(tmp_path):
    with pytest.raises(SetupError, match=r"pyenv install 3\.0"):
        find_python([VERSION], tmp_path)
