import pytest

from scripts import checks
from scripts.environments import Environment
from scripts.interpreters import SetupError
from tests.markers import independent_of_keras

pytestmark = independent_of_keras

# Stands in for each environment's Python, and fails on one stack.
PYTHON = """#!/bin/sh
echo "== legacy=$TF_USE_LEGACY_KERAS $* =="
case "$*" in */tf26* | format*) exit 1 ;; esac
"""


@pytest.fixture(autouse=True)
def stand_in_environments(tmp_path, monkeypatch):
    python = tmp_path / "python"
    python.write_text(PYTHON)
    python.chmod(0o755)
    monkeypatch.setattr(Environment, "prepare", lambda _: None)
    monkeypatch.setattr(Environment, "program", lambda *_: python)


def test_one_failing_stack_fails_the_run_and_hides_no_other(capsys):
    assert checks.main(["--all"]) == 1
    summary = [line.split()[:2] for line in capsys.readouterr().out.splitlines()[-4:]]
    assert summary == [["keras3", "ok:"], ["tf26", "FAILED"], ["tf115", "ok:"], ["tf_keras", "ok:"]]


def test_a_stack_that_cannot_be_installed_fails_the_run(monkeypatch, capsys):
    def prepare(environment):
        if environment.stack.name == "tf115":
            raise SetupError("no Python 3.7")

    monkeypatch.setattr(Environment, "prepare", prepare)
    assert checks.main(["--all"]) == 2
    assert "error: no Python 3.7" in capsys.readouterr().err


def test_other_arguments_reach_pytest_on_the_chosen_stack(capfd):
    assert checks.main(["--stack", "tf_keras", "-k", "cell", "--lf"]) == 0
    output = capfd.readouterr().out
    assert "legacy=1 -m pytest" in output
    assert "-k cell --lf" in output


def test_one_failing_linter_fails_the_run_and_hides_no_other(capfd):
    assert checks.main(["--lint"]) == 1
    output = capfd.readouterr().out
    assert "tfnpu migrate scripts" in output  # The arguments of mypy,
    assert "--no-cache" in output  # and those of import-linter.
