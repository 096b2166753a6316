import codecs
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.migrate.checks import LOOP, OURS, TF, UNROLLED
from tfnpu_migrate.cli import run

BEFORE = (TF + UNROLLED).encode()
AFTER = (TF + OURS + LOOP).encode()


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, data=BEFORE):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def test_rewrites_in_place_once(capsys):
    model = write("model.py")
    assert run(["model.py"]) == 0
    assert model.read_bytes() == AFTER
    assert capsys.readouterr() == ("", "rewrote model.py\n1 file rewritten, 0 unchanged.\n")

    inode = model.stat().st_ino
    assert run(["model.py"]) == run(["--check", "model.py"]) == 0
    assert model.stat().st_ino == inode


def test_check_writes_nothing(capsys):
    model = write("model.py")
    assert run(["--check", "model.py"]) == 1
    assert model.read_bytes() == BEFORE
    assert capsys.readouterr().out.startswith("model.py:3:14: NPU001 static_rnn can become")


def test_diff_is_alone_on_stdout_and_writes_nothing(capsys):
    model = write("model.py", BEFORE.rstrip())
    assert run(["--diff", "model.py"]) == 1
    assert model.read_bytes() == BEFORE.rstrip()
    removed = "".join(f"-{line}\n" for line in UNROLLED.splitlines())
    marker = "\\ No newline at end of file\n"
    assert capsys.readouterr().out == (
        f"--- model.py\n+++ model.py\n@@ -1,4 +1,3 @@\n {TF}{removed}{marker}+{OURS}+{LOOP}{marker}"
    )


def test_remaining_findings_are_placed_in_the_rewritten_file(capsys):
    write("model.py", BEFORE + b"tf.nn.static_rnn(cell, frames)\n")
    assert run(["model.py"]) == 1
    out, err = capsys.readouterr()
    assert out.startswith("model.py:4:1: NPU001 static_rnn left alone: ")
    assert err.endswith("1 file rewritten, 0 unchanged; 1 call left alone.\n")


def test_walks_the_users_python_files(capsys):
    model = write("src/deep/model.py")
    write("env/pyvenv.cfg")
    others = [write(name) for name in ("notes.txt", ".tox/a.py", "env/a.py", "site-packages/a.py")]
    assert run([".", str(model)]) == 0
    assert model.read_bytes() == AFTER
    assert all(other.read_bytes() == BEFORE for other in others)
    assert "1 file rewritten, 0 unchanged." in capsys.readouterr().err


@pytest.mark.parametrize(
    "header",
    [codecs.BOM_UTF8, b"# coding: latin-1\n# caf\xe9\n", "# coding: gbk\n# 你好\n".encode("gbk")],
)
def test_keeps_the_encoding(header):
    model = write("model.py", header + BEFORE)
    assert run(["model.py"]) == 0
    assert model.read_bytes() == header + AFTER


def test_keeps_permissions_and_symlinks():
    model = write("model.py")
    model.chmod(0o751)
    Path("link.py").symlink_to(model)
    assert run(["link.py"]) == 0
    assert Path("link.py").is_symlink()
    assert model.read_bytes() == AFTER
    assert stat.S_IMODE(model.stat().st_mode) == 0o751


def test_a_failed_write_leaves_the_old_file_and_no_litter(monkeypatch, capsys):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    model = write("model.py")
    monkeypatch.setattr(os, "fsync", full_disk)
    assert run(["model.py"]) == 2
    assert "model.py: error: cannot write: No space left" in capsys.readouterr().err
    assert model.read_bytes() == BEFORE
    assert os.listdir() == ["model.py"]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda name: write(name, BEFORE + b"print 'hi'\n"), "cannot parse line 5: Missing paren"),
        (lambda name: write(name, BEFORE + b"\0"), "cannot parse"),
        (lambda name: write(name, BEFORE + b"# caf\xe9\n"), "cannot decode"),
        (lambda name: write(name, b"# coding: klingon\n" + BEFORE), "cannot decode"),
        (
            lambda name: write(name, b"# coding: cp932\n# \x87\x90\n" + BEFORE),
            "cannot write: cp932",
        ),
        (lambda name: write(name).chmod(0o444), "cannot write: the file is read-only"),
        (lambda name: None, "cannot read: No such file"),
        (os.mkfifo, "cannot read: not a regular file"),
    ],
)
def test_a_bad_file_is_named_and_the_run_goes_on(make, cause, capsys):
    make("bad.py")
    good = write("good.py")
    assert run(["bad.py", "good.py"]) == 2
    assert f"bad.py: error: {cause}" in capsys.readouterr().err
    assert good.read_bytes() == AFTER


def test_a_notebook_does_not_pass_as_clean(capsys):
    write("model.ipynb", b'{"cells": [{"source": ["tf.nn.static_rnn(cell, x)"]}]}')
    assert run(["model.ipynb"]) == 2
    assert "notebooks are not supported" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("data", "loaded"), [(b"print 'Python 2, and not ours'\n", "[]"), (BEFORE, "['libcst']")]
)
def test_imports_only_what_the_files_need(data, loaded):
    write("model.py", data)
    script = (
        "import sys; from tfnpu_migrate.cli import run; assert run(['.']) == 0;"
        "print(sorted({'libcst', 'tensorflow', 'tfnpu'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == loaded
