import json
import random

import pytest

from tests.migrate.checks import LOOP, OURS, TF, UNROLLED
from tests.migrate.placing import PLACED, STAR, TFNPU
from tests.migrate.project import DECLINED, notebook, write
from tfnpu_migrate.base.findings import Edit, apply_edits
from tfnpu_migrate.cli.command import run
from tfnpu_migrate.sources.notebooks import Notebook

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def migrated(text):
    path = write("a.ipynb", text)
    assert run(["."]) == 0
    return path.read_bytes().decode()


@pytest.mark.parametrize(
    "layout", [{}, {"as_list": False}, {"indent": None}, {"indent": "\t", "ensure_ascii": False}]
)
def test_the_result_is_laid_out_like_the_original(layout):
    first = "%matplotlib inline\n# é 😀\n" + TF
    before = notebook(first.rstrip(), "", UNROLLED.rstrip(), **layout)
    assert migrated(before) == notebook(first + OURS.rstrip(), "", LOOP.rstrip(), **layout)


def test_odd_spellings_survive():
    def respell(text):
        odd = text.replace("1.5", "1.50e0").replace("state", r"st\u0061te").replace("\n", "\r\n")
        return f"\ufeff{odd}"

    assert migrated(respell(notebook(TF + UNROLLED))) == respell(notebook(TF + OURS + LOOP))


def test_random_edits_reach_the_json():
    generator = random.Random(0)

    def text():
        return "".join(generator.choices('an\\"é😀\n', k=generator.randint(0, 8)))

    for _ in range(300):
        source, as_list = f"a{text()}\n", generator.random() < 0.5
        start, end = sorted(generator.choices(range(1, len(source)), k=2))
        edit = Edit(start, end, text())
        after = apply_edits(source, [edit])
        before = notebook(source, as_list=as_list)
        edited = apply_edits(before, Notebook(before).json_edits([edit]))
        assert json.loads(edited) == json.loads(notebook(after, as_list=as_list))


def test_an_insertion_steps_past_cell_magics():
    before = notebook("%%bash\nls", "%%time\na")
    edits = Notebook(before).json_edits([Edit(0, 0, OURS)])
    assert apply_edits(before, edits) == notebook("%%bash\nls", f"%%time\n{OURS}a")


@pytest.mark.parametrize("use", ["%time y = [x] + out", "!echo {out}", "%store out"])
def test_a_list_used_in_a_magic_stays_a_list(use):
    def with_line(line):
        return notebook(TF + UNROLLED.replace("out = tf.stack", f"{line}\nout = tf.stack"))

    assert "unstack_steps" not in migrated(with_line(use.replace("out", "other")))
    assert "unstack_steps" in migrated(with_line(use))


@pytest.mark.parametrize("magic", ["%time ", "%%time\n", "%timeit -n 1 "])
def test_a_call_in_a_python_magic_is_rewritten(magic):
    text = migrated(notebook(TF, f"{magic}out, state = tf.nn.static_rnn(cell, steps)"))
    source = "".join(json.loads(text)["cells"][2]["source"])
    assert source.startswith(magic)
    assert "npu_dynamic_rnn" in source


def test_a_call_in_another_magic_is_reported(capsys):
    write("a.ipynb", notebook("tf.nn.static_rnn?", "%%writefile a.py\n" + DECLINED))
    assert run(["a.ipynb"]) == 1
    assert capsys.readouterr().out.startswith("a.ipynb:cell 3:2:7: NPU900 static_rnn left alone")
    assert run(["--ignore", "NPU900", "a.ipynb"]) == 0


@pytest.mark.parametrize(("flags", "line"), [(["--check"], 4), ([], 2)])
def test_places_are_cells_and_lines(flags, line, capsys):
    write("a.ipynb", notebook("!ls \\\n -l\n" + TF, UNROLLED + DECLINED))
    assert run([*flags, "a.ipynb"]) == 1
    assert f"a.ipynb:cell 3:{line}:1: NPU001 static_rnn left alone" in capsys.readouterr().out


def test_code_that_never_mentions_our_names_is_not_parsed():
    text = notebook("print 'Python 2'")
    assert migrated(text) == text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (notebook(TF + UNROLLED, "a\nprint 1"), "cannot parse cell 3 line 2: Missing paren"),
        (notebook("if a:\n  b", "  " + DECLINED), "cannot parse cell 3 line 1: unexpected indent"),
        (notebook(UNROLLED)[:-9], "cannot parse the notebook's JSON"),
        ('{"worksheets": ["static_rnn"]}', "cannot parse: not a notebook of format 4"),
        ('{"cells": ["static_rnn"]}', "cannot parse: not a notebook of format 4"),
    ],
    ids=["python 2", "indented", "cut short", "format 3", "no cells"],
)
def test_a_bad_notebook_is_named_and_left_alone(text, cause, capsys):
    path = write("a.ipynb", text)
    assert run(["a.ipynb"]) == 2
    assert f"a.ipynb: error: {cause}" in capsys.readouterr().err
    assert path.read_text() == text


def test_a_reason_names_its_cell(capsys):
    seeded = "cell = tf.nn.rnn_cell.DropoutWrapper(inner, 0.5, seed=1)\n"
    write("a.ipynb", notebook(TF, "pass\n" + seeded, UNROLLED))
    assert run(["a.ipynb"]) == 1
    assert "left alone: cell 3 line 2 " in capsys.readouterr().out


def test_placing_devices_takes_a_magics_words_for_no_names_of_the_adapter():
    rest = "%matplotlib inline\nfiles = !ls\n"
    path = write("a.ipynb", notebook(STAR, rest))
    assert run(["--place-devices", "."]) == 0
    assert path.read_text(encoding="utf-8") == notebook(PLACED, rest)


def test_the_device_is_selected_after_an_env_magic():
    choice, fit = "%env CUDA_VISIBLE_DEVICES=1\n", "tf.keras.Sequential().fit(x)\n"
    path = write("a.ipynb", notebook(TF, choice, fit))
    assert run(["--place-devices", "."]) == 0
    expected = notebook(TF + TFNPU, choice, "tfnpu.select_device()\n" + fit)
    assert path.read_text(encoding="utf-8") == expected
