"""Which files each run sees and leaves. These scripts import no TensorFlow, so they are quick."""

import json
import os
import sys

import pytest

from tfnpu._src.commands.cli import main
from tfnpu._src.verify.against import workspace

pytestmark = pytest.mark.default_on("keras3", "tf115")


def notebook(*sources):
    cells = [{"cell_type": "code", "source": source.splitlines(True)} for source in sources]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "# Title"}, *cells]})


@pytest.mark.parametrize("words", [["app/train.py"], ["-m", "app.train"]])
def test_a_revision_has_its_old_imports_and_todays_data(words, project, monkeypatch):
    script = """\
        import sys, settings, library
        print(settings.AGE, library.AGE, open("data.txt").read(), open("../far.txt").read())
        print(sys.argv[1:], {"tensorflow", "tfnpu"} & set(sys.modules))
        """
    project.write("app/train.py", script)
    for age in ("old", "new"):
        for module in ("settings.py", "app/settings.py", "lib/library.py"):
            project.write(module, f"AGE = {age!r}")
        if age == "old":
            project.commit()
    project.write("data.txt", "untracked")
    project.write("../far.txt", "outside")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("lib"), prepend=os.pathsep)
    before = project.files()

    run = project.verify("HEAD", *words, "--steps", "-m")

    rest = "untracked outside\n['--steps', '-m'] set()\n"
    assert run.out.startswith(f"old old {rest}new new {rest}"), run.err
    assert (run.code, run.out.splitlines()[-1][:7]) == (2, "Nothing")
    assert project.files() == before


def test_the_original_may_be_a_copy_of_the_folder(project):
    for folder, age in (("../backup", "old"), (".", "new")):
        project.write(f"{folder}/train.py", "import settings; print(open('data').read())")
        project.write(f"{folder}/settings.py", f"print({age!r})")
    project.write("data", "rows")
    assert project.verify("../backup", "train.py").out.startswith("old\nrows\nnew\nrows\n")


@pytest.mark.parametrize("where", ["copied", "linked", "outside"])
def test_a_run_leaves_no_trace_for_the_user_or_the_next_run(where, project, tmp_path, monkeypatch):
    folder = str(tmp_path / "elsewhere") if where == "outside" else "files"
    if where == "linked":
        monkeypatch.setattr(workspace, "_MOST_ENTRIES", 0)
    script = f"""\
        import os, pathlib, shutil
        os.chdir({folder!r})
        print(sorted(os.listdir(".")), open("a").read())
        with open("a", "a") as file:
            file.write("more")
        pathlib.Path("b").write_text("new")
        os.replace("b", "c")
        shutil.rmtree("d")
        os.makedirs("e/f")
        pathlib.Path("g").mkdir()
        shutil.copy("a", "h")
        os.kill(os.getpid(), 9 * (__file__[-6:] == "new.py"))
        """
    for name in ("a", "b", "c", "d/deep/file"):
        project.write(f"{folder}/{name}", name)
    project.write("old.py", script)
    project.write("new.py", script.replace("read())", "read(), flush=True)"))
    before = project.files()
    run = project.verify("old.py", "new.py")
    assert run.out.startswith("['a', 'b', 'c', 'd'] a\n" * 2), run.err
    assert "The script failed on signal 9." in run.out
    assert project.files() == before


def test_a_notebook_runs_in_both_modes_and_its_cells_are_named(project, capfd):
    first = "%matplotlib inline\r\nx = (7\n% 4)\n!echo shell\n%time y = x + 1"
    second = "from __future__ import division\nprint(y, open('data').read())"
    project.write("book/data", "rows")
    project.write("book/old.ipynb", notebook(first, "%%bash\nls", second))
    project.write("book/new.ipynb", notebook(first, "%%bash\nls", f"{second}\n1 / 0"))

    run = project.verify("book/old.ipynb", "book/new.ipynb")
    assert run.code == 1
    assert run.out.startswith("4 rows\n4 rows\n\nbook/new.ipynb:cell 4:3: differs\n")

    assert main(["verify", "book/old.ipynb"]) == 2
    printed = capfd.readouterr().out
    assert printed.startswith("4 rows\n")
    assert "book/old.ipynb:cell 2:4 is IPython's, and was skipped" in printed


def test_a_module_runs_without_an_original_too(project, capfd):
    project.write(
        "app/__main__.py", "import sys\nfrom . import part\nprint(__name__, sys.argv[1:])"
    )
    project.write("app/part.py", "")
    assert main(["verify", "-m", "app", "--", "-h"]) == 2
    assert capfd.readouterr().out.startswith("__main__ ['--', '-h']\n")


def test_a_revision_that_already_holds_the_migration_is_pointed_out(project):
    project.write("train.py", "")
    project.commit()
    assert "No file differs from HEAD" in project.verify("HEAD", "train.py").out


def test_another_python_does_not_inherit_tensorflow_2s_behaviour(project, tmp_path, monkeypatch):
    monkeypatch.setenv("TF2_BEHAVIOR", "1")
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nOTHER=yes exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    project.write("a.py", "import os; print(os.getenv('OTHER'), os.getenv('TF2_BEHAVIOR'))")
    run = project.verify("a.py", "--against-python", str(python), "a.py")
    assert run.out.startswith("yes None\nNone 1\n")


def test_an_original_that_fails_is_no_pass(project):
    project.write("old.py", "\nimport a_module_that_is_missing")
    project.write("new.py", "")
    run = project.verify("old.py", "new.py")
    assert run.code == 2
    assert "the original failed at old.py:2: ModuleNotFoundError" in run.out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--against", "missing", "a.py"], "neither a path nor a git revision"),
        (["--against", "./a.py", "a.py"], "is the script itself"),
        (["--against", "HEAD", "new.py"], "At the revision"),
        (["--against", "HEAD", "--against-python", "a.py", "a.py"], "is not a Python"),
        (["--against-python", sys.executable, "a.py"], "Name that with --against"),
        (["--against", "HEAD", "-m", "missing"], "no module 'missing'"),
        (["broken.ipynb"], "is not a notebook"),
    ],
)
def test_bad_arguments(words, message, project, capfd):
    project.write("a.py", "")
    project.commit()
    project.write("new.py", "")
    project.write("broken.ipynb", "[")
    assert main(["verify", *words]) == 2
    assert message in capfd.readouterr().err


def test_an_absolute_path_into_the_project_finds_the_revisions_module(project):
    project.write("a.py", f"import sys; sys.path.append({os.path.abspath('lib')!r}); import part")
    project.write("lib/part.py", "print('old')")
    project.commit()
    project.write("lib/part.py", "print('new')")
    assert project.verify("HEAD", "a.py").out.startswith("old\nnew\n")


@pytest.mark.parametrize("original", ["HEAD", "old.py"])
def test_a_migrated_module_that_both_runs_share_is_no_comparison(original, project):
    project.write("old.py", "import part")
    project.write("a.py", "import part")
    project.commit()
    project.write("part.py", "def build():\n    from tfnpu import npu_rnn")
    run = project.verify(original, "a.py")
    assert "part.py:1: unchecked\n  reason:   the original ran this same file" in run.out
    assert run.code == 2 and "Both runs had the same, migrated code" in run.out
