import codecs
import io
import os
import stat
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.migrate.checks import LOOP, OURS, TF, UNROLLED
from tests.migrate.project import AFTER, BEFORE, DECLINED, write
from tfnpu_migrate.base import limits
from tfnpu_migrate.base.errors import FileError
from tfnpu_migrate.base.findings import Edit, Finding
from tfnpu_migrate.cli import files, report, workers
from tfnpu_migrate.cli.command import run
from tfnpu_migrate.rules import registry

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def test_rewrites_in_place_once(capsys):
    model = write("model.py")
    assert run(["model.py"]) == 0
    assert model.read_bytes() == AFTER
    assert capsys.readouterr().err == "rewrote model.py\n1 file rewritten, 0 unchanged.\n"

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
    write("model.py", BEFORE + DECLINED.encode())
    assert run(["model.py"]) == 1
    out, err = capsys.readouterr()
    assert out.splitlines()[-1].startswith("model.py:4:1: NPU001 static_rnn left alone: ")
    assert err.endswith("1 file rewritten, 0 unchanged; 1 call left alone.\n")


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
        (lambda name: write(name, BEFORE.decode().encode("utf-16")), "cannot decode"),
        (lambda name: os.truncate(write(name), limits.MAX_FILE_BYTES + 1), "too large"),
        (lambda name: write(name, BEFORE + b"#" * limits.MAX_CODE_CHARACTERS), "too large"),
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


@pytest.mark.parametrize(
    ("data", "loaded"),
    [
        (b"print 'Python 2, and not ours'\n", "[]"),
        (b"print 'a static_rnn'  # static_rnn", "[]"),
        (BEFORE, "['libcst']"),
    ],
)
def test_imports_only_what_the_files_need(data, loaded):
    write("model.py", data)
    script = (
        "import sys; from tfnpu_migrate.cli.command import run; assert run(['-q', '.']) == 0;"
        "print(sorted({'libcst', 'libcst.matchers', 'tensorflow', 'tfnpu'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith(
        f"{loaded}\n"
    )


@pytest.mark.parametrize(
    ("flags", "data", "code", "out"),
    [
        ([], BEFORE, 0, AFTER),
        ([], b"\xff not ours", 0, b"\xff not ours"),
        ([], BEFORE + b"print 1", 2, BEFORE + b"print 1"),
        (["--check", "--stdin-filename", "a.py"], BEFORE, 1, b"a.py:3:14: NPU001"),
        (["--diff", "--stdin-filename", "a.py"], BEFORE, 1, b"--- a.py\n+++ a.py\n"),
    ],
)
def test_stdin(flags, data, code, out, monkeypatch, capsysbinary):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert run([*flags, "-"]) == code
    printed = capsysbinary.readouterr().out
    assert printed.startswith(out) if flags else printed == out
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "name a file"),
        (["-", "a.py"], "cannot be combined"),
        (["--stdin-filename", "b.py", "a.py"], "needs -"),
        (["--select", "NPU001,NPU777", "a.py"], "no rule 'NPU777'; the rules are NPU001"),
        (["--ignore", "", "a.py"], "no rule ''"),
        (["--explain", "E501"], "no rule 'E501'"),
        (["--exclude", "!", "a.py"], "--exclude: "),
        (["--jobs", "0", "a.py"], "at least 1"),
    ],
)
def test_usage_errors(flags, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        run(flags)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--select", "npu002,NPU001"], AFTER),
        (["--select", "NPU002"], BEFORE),
        (["--ignore", "NPU002"], AFTER),
        (["--select", "NPU001", "--ignore", "NPU001"], BEFORE),
    ],
)
def test_choosing_rules(flags, expected):
    model = write("model.py")
    assert run([*flags, "model.py"]) == 0
    assert model.read_bytes() == expected


def test_an_unsafe_fix_is_advertised_and_its_notes_outlive_it(monkeypatch, capsys):
    def check(module):
        start = module.tree.text.find("static_rnn")
        if start >= 0:
            fix = (Edit(0, 0, "# moved\n"), Edit(start, start + len("static_rnn"), "loop"))
            yield Finding(1, start + 1, "NPU001", "can move", fix, unsafe=True, notes=("mind",))

    monkeypatch.setattr(registry, "RULES", [SimpleNamespace(CODE="NPU001", check=check)])
    model = write("a.py", "x = static_rnn()\n")
    assert run(["a.py"]) == 1
    assert capsys.readouterr() == (
        "a.py:1:5: NPU001 can move (unsafe: --unsafe-fixes applies it)\n"
        "a.py:1:5: NPU001 note: mind\n",
        "0 files rewritten, 1 unchanged; --unsafe-fixes would move 1 call.\n",
    )
    assert run(["--unsafe-fixes", "-q", "a.py"]) == 0
    assert capsys.readouterr() == ("a.py:2:5: NPU001 note: mind\n", "")
    assert model.read_text() == "# moved\nx = loop()\n"


def test_workers_report_what_one_process_does(capsys):
    write("a.py"), write("b.py", BEFORE + b"print 1"), write("c.py", TF + DECLINED)
    assert run(["--diff", "--jobs", "1", "."]) == 2
    alone = capsys.readouterr()
    assert run(["--diff", "--jobs", "2", "."]) == 2
    assert capsys.readouterr() == alone


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_for_terminals(is_terminal, monkeypatch, capsys):
    write("model.py")
    monkeypatch.setattr(report, "_SECONDS_BEFORE_PROGRESS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    assert run(["."]) == 0
    assert ("migrating" in capsys.readouterr().err) == is_terminal


def test_a_file_edited_during_the_run_is_not_overwritten():
    model = write("model.py", BEFORE + b"# new\n")
    with pytest.raises(FileError, match="changed during the run"):
        files.replace("model.py", BEFORE, AFTER)
    assert model.read_bytes().endswith(b"# new\n")


def test_copies_are_examined_once_unless_their_facts_differ(monkeypatch):
    script = b"import tensorflow as tf\nprint(tf.ones(1))  # No Session is made.\n"
    first, copy, library = (write(f"{name}.py", script) for name in ("a", "b", "library"))
    write("user.py", b"import library\n")
    examined, attempt = [], workers.attempt
    monkeypatch.setattr(workers, "attempt", lambda *a: examined.append(a[0]) or attempt(*a))
    assert run(["--place-devices", "-j1", "."]) == 0
    assert examined == ["a.py", "library.py"]
    assert b"select_device" in first.read_bytes() == copy.read_bytes()
    assert library.read_bytes() == script
