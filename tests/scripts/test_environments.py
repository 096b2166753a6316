"""When an environment is made again. The interpreter and pip are stand-in shell scripts."""

import dataclasses

import pytest

from scripts import environments
from scripts.environments import Environment, Stack
from scripts.interpreters import SetupError
from tests.markers import independent_of_keras

pytestmark = independent_of_keras

PYTHON = """#!/bin/sh
case "$*" in
  *version_info*) echo 3.7 ;;
  "-m venv"*) echo venv >> {root}/log; mkdir -p "$4/bin"; cp "$0" "$4/bin/python" ;;
  *--ignore-installed*) echo repair >> {root}/log; rm {root}/damaged ;;
  *--editable*) echo install >> {root}/log; test ! -e {root}/offline ;;
  *"import tensorflow") test ! -e {root}/damaged ;;
esac
"""
STACK = Stack("old", ("3.7",), ("tensorflow==1.15.5",))


@pytest.fixture
def root(tmp_path, monkeypatch):
    python = tmp_path / "python"
    python.write_text(PYTHON.format(root=tmp_path))
    python.chmod(0o755)
    monkeypatch.setattr(environments, "find_python", lambda *_: python)
    (tmp_path / "setup.cfg").touch()
    (tmp_path / "pyproject.toml").touch()
    return tmp_path


def prepare(root, stack=STACK):
    (root / "log").write_text("")
    Environment(stack, root).prepare()
    return (root / "log").read_text().split()


def test_pip_runs_again_only_after_a_change(root):
    assert prepare(root) == ["venv", "install"]
    assert prepare(root) == []
    (root / "setup.cfg").write_text("[options]")
    assert prepare(root) == ["install"]
    assert prepare(root, dataclasses.replace(STACK, requirements=("onnx",))) == ["install"]


def test_a_failed_install_is_taken_up_again(root):
    (root / "offline").touch()
    with pytest.raises(SetupError, match="pip install"):
        prepare(root)
    (root / "offline").unlink()
    assert prepare(root) == ["install"]


def test_a_half_installed_package_is_replaced(root):
    (root / "damaged").touch()
    assert prepare(root) == ["venv", "install", "repair"]


def test_an_environment_that_lost_its_interpreter_is_made_again(root):
    prepare(root)
    Environment(STACK, root).python.unlink()
    assert prepare(root) == ["venv", "install"]


def test_the_stack_and_not_the_shell_chooses_the_keras(monkeypatch):
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", "1")
    assert "TF_USE_LEGACY_KERAS" not in Environment(environments.DEFAULT).variables()
