"""`--tf2` as a command: which files of a project change, and what the user is told."""

import codecs
import json
from pathlib import Path

import pytest

from tests.migrate.checks import TF
from tests.migrate.project import notebook, write
from tests.migrate.upgrade.test_rewrite import KERAS_2, OFF, OLD, RECIPE, V1
from tfnpu_migrate.cli.arguments import parse
from tfnpu_migrate.cli.command import run

pytestmark = pytest.mark.usefixtures("in_empty_folder")

NEW = "tf.random.set_seed(1)\n"
EITHER = "tf.nn.dropout(x, p)\n"
SAME = "tf.matmul(a, b)\n"


def upgrade(files, exit_code=0, flag="--tf2"):
    """The files after the run. A second run must change nothing."""
    for name, code in files.items():
        write(name, code)
    assert run([flag, "."]) == exit_code
    result = {name: Path(name).read_bytes() for name in files}
    run([flag, "-q", "--output-format", "json", "."])
    assert result == {name: Path(name).read_bytes() for name in files}
    return {name: data.decode() for name, data in result.items()}


def test_files_follow_those_that_they_run_with(capsys):
    files = {
        "train.py": "import yaml\nfrom net import model\n",
        "net/__init__.py": TF + EITHER,
        "net/model.py": TF + "from . import config\n" + OLD,
        "net/config.py": "import yaml\n",
        "plot.py": "import yaml\nfrom net import config\n",
        "other/new.py": TF + NEW,
        "other/beside.py": TF + EITHER,
    }
    assert upgrade(files) == files | {
        "train.py": KERAS_2 + files["train.py"],
        "plot.py": KERAS_2 + files["plot.py"],
        "net/__init__.py": RECIPE + EITHER,
        "net/model.py": RECIPE + "from . import config\n" + OLD,
    }
    summary = capsys.readouterr().err
    assert "mixes TensorFlow 1 code" in summary
    assert "pip install 'path/to/tfnpu[tf2]'" in summary


def test_a_file_that_imports_none_follows_its_folder():
    assert upgrade({"a.py": TF + OLD, "tools/b.py": TF + SAME})["tools/b.py"] == RECIPE + SAME


@pytest.mark.parametrize(
    "call",
    [EITHER, "tf.keras.layers.GRU(3, reset_after=True)\n", "tf.image.resize(x, size)\n"],
)
@pytest.mark.parametrize(
    ("neighbour", "own"),
    [
        (TF + OLD, ""),
        (RECIPE + OLD, ""),
        (RECIPE + "import b\n" + OLD, ""),
        ("", "tf.compat.v1.placeholder(x)\n"),
    ],
    ids=["folder", "folder of an earlier run", "importer of an earlier run", "compat.v1"],
)
def test_a_guess_does_not_decide_what_a_call_means(neighbour, own, call, capsys):
    assert upgrade({"a.py": neighbour, "b.py": TF + own + call}, 1)["b.py"] == TF + own + call
    assert f"left alone: {call.partition('(')[0]} gives other numbers" in capsys.readouterr().out


def test_both_ways_to_say_what_a_call_means():
    by_name = "tf.nn.dropout(x, rate=p), tf.keras.layers.LSTM(3, recurrent_activation=f)\n"
    result = upgrade({"a.py": TF + OLD, "b.py": V1 + EITHER, "c.py": TF + by_name})
    assert (result["b.py"], result["c.py"]) == (RECIPE + EITHER, RECIPE + by_name)


@pytest.mark.parametrize("new", [NEW, "tf.nn.dropout(x, 1 - (self.keep_prob))\n"])
def test_a_file_with_both_versions_is_reported(new, capsys):
    files = {"a.py": TF + OLD + new}
    assert upgrade(files, 1) == files
    assert "it has both TensorFlow 1 code (tf.placeholder)" in capsys.readouterr().out


def test_an_eager_script_does_not_follow_an_old_library():
    main = TF + "import lib\ntf.GradientTape()\n"
    assert upgrade({"main.py": main, "lib.py": TF + OLD}, 1)["main.py"] == main
    lib = TF + "tf.enable_eager_execution()\n"
    assert V1 in upgrade({"main.py": main, "lib.py": lib})["main.py"]


def test_a_script_that_is_also_imported_picks_keras_2():
    train = "import hub, model\nif __name__ == '__main__': model.run()\n"
    result = upgrade({"train.py": train, "sweep.py": "import train\n", "model.py": TF + OLD})
    assert result["train.py"] == KERAS_2 + train


def test_contrib_through_another_files_tf_is_reported(capsys):
    upgrade({"a.py": TF + OLD, "b.py": "import a\na.tf.contrib.rnn.GRUCell\n"}, 1)
    assert "b.py:4:1: NPU203 tf.contrib" in capsys.readouterr().out


def test_a_file_between_both_versions_is_reported(capsys):
    files = {
        "old.py": TF + "import shared\n" + OLD,
        "new.py": TF + "import shared\n" + NEW,
        "shared.py": TF + EITHER,
        "alone.py": TF + SAME,
    }
    assert upgrade(files, 1) == files | {"old.py": RECIPE + "import shared\n" + OLD}
    out, err = capsys.readouterr()
    assert "shared.py:1:1: NPU204 this file is left alone: it runs in one process" in out
    assert "alone.py:1:1: NPU204 this file is left alone: it may be TensorFlow 1" in out
    assert "2 files caught between TensorFlow 1 and 2" in err


def test_a_library_does_not_undo_eager_execution():
    main = TF + "tf.enable_eager_execution()\nimport lib\n"
    result = upgrade({"main.py": main, "lib.py": TF + "tf.log(x).numpy()\n"})
    assert OFF in result["main.py"]
    assert result["lib.py"] == KERAS_2 + V1 + "tf.log(x).numpy()\n"


@pytest.mark.parametrize(
    ("tie", "user"),
    [
        ("import keras_contrib\n", "from keras.layers import Dense\n"),
        ("from keras.legacy import interfaces\ninterfaces.a\n", "import keras\nkeras.Model\n"),
        (
            "tf.contrib.layers.batch_norm\n",
            "from tensorflow.contrib.layers import conv2d\nconv2d\n",
        ),
    ],
)
def test_a_library_moves_in_all_files_or_in_none(tie, user, capsys):
    result = upgrade({"a.py": TF + "import b\n" + OLD + tie, "b.py": TF + user}, 1)
    assert result["b.py"] == RECIPE + user
    assert "in a.py; replace that, and run again" in capsys.readouterr().out


def test_a_notebook():
    before = notebook("%matplotlib inline\nimport numpy", "%%time\n" + TF[:-1], "tf.Session()")
    cells = json.loads(upgrade({"a.ipynb": before}, flag="--all")["a.ipynb"])["cells"]
    assert ["".join(cell["source"]) for cell in cells[2:]] == [
        f"%%time\n{RECIPE}import tfnpu",
        "tf.Session(config=tfnpu.session_config())",
    ]


def test_a_byte_order_mark_stays_first():
    result = upgrade({"a.py": codecs.BOM_UTF8 + (TF + OLD).encode()})
    assert result["a.py"] == "\ufeff" + RECIPE + OLD


def test_the_note_that_a_file_needs_the_flag_changes_no_exit_code(capsys):
    write("a.py", V1 + "from tensorflow.contrib import rnn\nrnn.static_rnn(rnn.GRUCell(8), x)\n")
    assert run(["a.py"]) == 0
    assert "this file needs --tf2" in capsys.readouterr().out


def test_all_is_the_three_flags():
    assert parse(["--all", "."]).options == (
        parse(["--dynamic-rnn", "--tf2", "--place-devices", "."]).options
    )


def test_python_2_names_a_converter(capsys):
    upgrade({"a.py": TF + "print 1\n"}, 2)
    assert "python -m fissix -w FILE" in capsys.readouterr().err


def test_a_python_2_notebook_names_a_converter_that_reads_notebooks(capsys):
    upgrade({"a.ipynb": notebook(TF + "print 1")}, 2)
    assert 'jupytext --pipe "python -m fissix -wn {}" FILE' in capsys.readouterr().err


def test_a_search_finds_an_extension_in_capitals():
    assert upgrade({"TRAIN.PY": TF + OLD})["TRAIN.PY"] == RECIPE + OLD
