"""--place-devices as a command, on projects whose files import one another."""

import json

import pytest

from tests.migrate.checks import TF
from tests.migrate.placing import PLACED, STAR
from tests.migrate.project import notebook, write
from tfnpu_migrate.cli.command import run

pytestmark = pytest.mark.usefixtures("in_empty_folder")

FIT = "tf.keras.Sequential().fit([])\n"


@pytest.mark.parametrize(
    "use",
    [
        "from lib.base import *\nnpu_ops.dropout()\n",
        "from middle import *\ndef f():\n    npu_ops.dropout()\n",
        "from lib.base import npu_ops\n",
        "from lib import base as b\nb.npu_ops.dropout()\n",
        "import lib.base\nlib.base.npu_ops.dropout()\n",
    ],
)
def test_a_name_that_another_file_takes_is_a_tie(use, capsys):
    base = write("lib/base.py", STAR)
    write("lib/middle.py", "from .base import *\n")
    write("main.py", use)
    assert run(["--place-devices", "."]) == 1
    out, err = capsys.readouterr()
    assert "tied to an NPU by npu_ops (for other files)" in out
    assert err.endswith("1 file still tied to an NPU.\n")
    assert base.read_text() == STAR


def test_only_the_nearest_file_of_that_name_supplies_it():
    near, far = write("a/base.py", STAR), write("b/base.py", STAR)
    write("a/main.ipynb", notebook("from base import *\n", "%time tf.ones(1)"))
    assert run(["--place-devices", "."]) == 0
    assert (near.read_text(), far.read_text()) == (TF + PLACED, PLACED)
    assert run(["--place-devices", "--check", "."]) == 0


def test_an_imported_file_is_no_entry_script():
    script, library = write("main.py", "import library\n" + TF + FIT), write("library.py", TF + FIT)
    assert run(["--place-devices", "."]) == 0
    assert "select_device" in script.read_text()
    assert library.read_text() == TF + FIT


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            [STAR.rstrip(), "%time tf.Session()"],
            [TF + PLACED.rstrip(), "%time tf.Session(config=tfnpu.session_config())"],
        ),
        (
            [TF.rstrip(), "%%time\n" + FIT],
            [TF + "import tfnpu", "%%time\ntfnpu.select_device()\n" + FIT],
        ),
    ],
)
def test_notebooks(before, after):
    path = write("a.ipynb", notebook(*before))
    assert run(["--place-devices", "a.ipynb"]) == 0
    assert ["".join(cell["source"]) for cell in json.loads(path.read_text())["cells"][1:]] == after


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], STAR),
        (["--ignore", "NPU001"], STAR),
        (["--place-devices", "--ignore", "NPU104"], STAR),
        (["--select", "NPU104"], PLACED),
    ],
)
def test_the_rules_are_opt_in(flags, expected):
    path = write("a.py", STAR)
    assert run([*flags, "a.py"]) == 0
    assert path.read_text() == expected


def test_target_ascend_is_a_usage_error(capsys):
    with pytest.raises(SystemExit, match="2"):
        run(["--place-devices", "--target", "ascend", "."])
    assert "leave one of them out" in capsys.readouterr().err
