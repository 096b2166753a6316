import json
from pathlib import Path

import pytest

from tests.migrate.project import write
from tfnpu_migrate.cli.command import run

pytestmark = pytest.mark.usefixtures("in_empty_folder")


@pytest.fixture
def found(capsys):
    def run_with(*arguments):
        assert run(["--check", "--output-format", "json", "--jobs", "1", *arguments]) < 2
        return sorted(json.loads(capsys.readouterr().out)["changed"])

    return run_with


def test_takes_each_of_the_users_files_once(found):
    for name in (
        "src/a.py",
        "a.txt",
        ".tox/a.py",
        "env/a.py",
        "env/pyvenv.cfg",
        "site-packages/a.py",
    ):
        write(name)
    Path("src/link.py").symlink_to("a.py")
    Path("src/loop").symlink_to("..")
    assert found(".", "src/a.py") == ["src/a.py"]


def test_the_nearest_gitignore_decides(found):
    for name in ("a_gen.py", "top.py", "build/a.py", "src/a_gen.py", "src/b_gen.py", "src/top.py"):
        write(name)
    write(".git/HEAD")
    write(".gitignore", b"\xef\xbb\xbf*_gen.py\r\n!\r\n# caf\xe9\r\n/top.py\r\nbuild/\r\n")
    write("src/.gitignore", "!b_gen.py")
    assert found(".") == found("src") == ["src/b_gen.py", "src/top.py"]
    assert len(found("--no-gitignore", ".")) == 6


def test_exclude(found):
    for name in ("src/a.py", "src/old/a.py", "src/lib/a.py", "src/lib/b.py"):
        write(name)
    assert found("--exclude", "old", "--exclude", "src/lib/b*", "src") == [
        "src/a.py",
        "src/lib/a.py",
    ]


@pytest.mark.parametrize("named", ["build", "build/a.py"])
def test_what_is_named_outright_is_processed(named, found):
    write(".git/HEAD"), write(".gitignore", "build/"), write("build/a.py")
    assert found("--exclude", "build", named) == ["build/a.py"]


def test_verbose_says_why_a_file_was_skipped(capsys):
    write(".gitignore", "a.py"), write("a.py"), write("b.py", "")
    assert run(["-v", "."]) == 0
    assert capsys.readouterr().err.startswith("skipped a.py: matches .gitignore\nunchanged b.py\n")
