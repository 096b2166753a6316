"""Code in a project's other files counts for a loop as the file's own does."""

import io
import sys
from pathlib import Path

import pytest

from tests.migrate.checks import TF
from tests.migrate.project import notebook, write
from tfnpu_migrate.cli.command import run

pytestmark = pytest.mark.usefixtures("in_empty_folder")

GRU = "tf.nn.rnn_cell.GRUCell"
PURE = f"{TF}class Cell({GRU}):\n    def call(self, x, state):\n        return x, state\n"
COUNTING = PURE.replace("        return", '        """Doc."""\n        self.n += 1\n        return')
FACTORY = "def make():\n    return Cell(4)\n"
HELPERS = TF + (
    "def cut(x, axis=0):\n    return tf.unstack(x, axis=axis)\n"
    "def join(x, axis=0):\n    return tf.stack(x, axis=axis)\n"
)
HUAWEIS = TF + (
    "def npu_unstack(x, axis=0):\n    return [tf.unstack(x, axis=axis)[j] for j in range(32)]\n"
    "def npu_stack(x, axis=0):\n"
    "    return tf.concat([tf.stack(x[i:32], axis=axis) for i in range(1)], axis)\n"
)
COPY = (
    "def static_rnn(cell, inputs):\n    return inputs, cell\n"
    "def static_bidirectional_rnn(a, b, inputs):\n    return static_rnn(a, inputs)\n"
)


def model(imports="", cell=f"{GRU}(4)"):
    return f"{TF}{imports}\ndef build(steps, given=None):\n" + (
        f"    outputs, state = tf.nn.static_rnn({cell}, steps)\n    return outputs, state\n"
    )


def folding(imports, cut="cut", join="join"):
    return f"{TF}{imports}\ndef build(x):\n    steps = {cut}(x, axis=1)\n" + (
        f"    out, state = tf.nn.static_rnn({GRU}(4), steps)\n    return {join}(out, axis=1)\n"
    )


@pytest.fixture
def migrate(capsys):
    def migrate(files, *arguments):
        for name, code in files.items():
            write(name, code)
        code = run(list(arguments or ["."]))
        return code, capsys.readouterr().out

    return migrate


@pytest.mark.parametrize(
    ("imports", "cell"),
    [
        ("from lib.cells import Cell", "Cell(4)"),
        ("from lib.cells import make as new", "new()"),
        ("import lib.cells", "lib.cells.make()"),
        ("from lib import cells as c", "c.Cell(4)"),
        ("from lib import Cell", "Cell(4)"),
        ("from lib import *", "make()"),
        ("import lib\nclass Mine(lib.Cell): pass", "Mine(4)"),
    ],
)
def test_an_imported_cell_is_judged(imports, cell, migrate):
    files = {"lib/__init__.py": "from .cells import *\n", "model.py": model(imports, cell)}
    code, out = migrate({**files, "lib/cells.py": COUNTING + FACTORY})
    assert code == 1 and f"{Path('lib/cells.py')}:5 writes to `self.n`" in out
    code, out = migrate({**files, "lib/cells.py": PURE + FACTORY})
    assert code == 0 and "assumed" not in out


@pytest.mark.parametrize(
    "files",
    [
        {
            "model.py": model("import ops", f"{GRU}(4, activation=ops.act)"),
            "ops.py": "from log import note\ndef act(x):\n    return note(x)\n",
            "log.py": "seen = []\ndef note(x):\n    seen.append(x)\n    return x\n",
        },
        {
            "model.py": model("import cells", "cells.KINDS['a'](4)"),
            "cells.py": COUNTING + "KINDS = {}\ndef fill():\n    KINDS['a'] = Cell\n",
        },
        {
            "model.py": model("import more, table", "table.KINDS['a'](4)"),
            "table.py": "KINDS = {}\n",
            "more.py": COUNTING + "import table\ntable.KINDS['a'] = Cell\n",
        },
        {
            "model.py": model("import more, table", "table.KINDS['Cell'](4)"),
            "table.py": "KINDS = {}\ndef add(kind):\n    KINDS[kind.__name__] = kind\n",
            "more.py": "from table import add\n" + COUNTING.replace("class", "@add\nclass"),
        },
        {
            "model.ipynb": notebook(""),
            "model.py": model(cell="given"),
            "train.py": COUNTING + "import model\nmodel.build([], Cell(4))\n",
        },
        {
            "model.py": model("from a import Cell", "Cell(4)"),
            "a.py": "from b import *\nfrom model import build\n",
            "b.py": "from a import *\n" + COUNTING,
        },
    ],
    ids=[
        "a helper's helper",
        "a table",
        "filled elsewhere",
        "by a decorator",
        "from an importer",
        "through a cycle",
    ],
)
def test_an_effect_is_found_in_any_file(files, migrate):
    code, out = migrate(files)
    assert code == 1 and "in a cell's step" in out


@pytest.mark.parametrize(
    ("use", "reason"),
    [
        ("tf.gradients(loss, outputs[0])", "a gradient to single output steps"),
        ("tf.gradients(loss, steps[0])", "a gradient to single input steps"),
        ("tf.gradients(tf.gradients(loss, w), w)", "a gradient of a gradient"),
        ("tf.lite.TFLiteConverter.from_session(s, a, b)", "TFLiteConverter"),
        ("s.run(outputs, {state: 0})", "may feed an output or the last state"),
        ("s.run('rnn/gru_cell/add_3:0')", "may name an op"),
    ],
)
def test_what_an_indirect_user_does_to_the_graph_counts(use, reason, migrate):
    start = TF + "from net import run\nsteps = tf.unstack(x)\noutputs, state = run(steps)\n"
    code, out = migrate(
        {
            "net/__init__.py": "from .model import build\ndef run(x):\n    return build(x)\n",
            "net/model.py": model(),
            "train.py": f"{start}{use}\n",
        }
    )
    assert code == 1 and "left alone: train.py:5 " in out and reason in out


def test_an_export_counts_without_an_import_and_other_programs_do_not(migrate):
    other = (
        TF + "from model import size\ntf.hessians(a, b)\ntf.lite.TFLiteConverter.from_session(s)\n"
    )
    files = {"model.py": model() + "def size(): pass\n", "other.py": other}
    assert "can become" in migrate(files, "--check", ".")[1]
    export = notebook(TF, "tf.lite.TFLiteConverter.from_frozen_graph('a.pb', a, b)")
    assert "export.ipynb uses `TFLiteConverter`" in migrate({"tools/export.ipynb": export})[1]


def test_dynamic_rnn_stays_if_another_file_names_its_ops(migrate):
    files = {
        "model.py": model().replace("static_rnn", "dynamic_rnn"),
        "freeze.py": "import model\nmodel.build(x)\nnames = ['rnn/while/Exit_3']\n",
    }
    assert "freeze.py:3 has `rnn/while/Exit_3`" in migrate(files, "--dynamic-rnn", ".")[1]


@pytest.mark.parametrize("sign", ["README.md", ".git/HEAD", "net/__init__.py", "unrelated.txt"])
@pytest.mark.parametrize("named", ["project/net", "project/net/model.py"])
def test_the_project_reaches_beyond_what_is_named(sign, named, migrate, tmp_path, monkeypatch):
    user = model("from net.model import build as inner") + "tf.hessians(inner(x), w)\n"
    write("project/net/model.py", model()), write("project/train.py", user)
    write(f"project/{sign}", ""), write("elsewhere/empty.txt", "")
    monkeypatch.chdir("elsewhere")
    code, out = migrate({}, str(tmp_path / named))
    assert code == 1 and "train.py:6 takes a gradient of a gradient" in out
    assert (tmp_path / "project/train.py").read_text() == user


def test_stdin_belongs_to_the_project_of_its_name(migrate, monkeypatch):
    code = model("from cells import Cell", "Cell(4)")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(code.encode())))
    _, out = migrate({"cells.py": COUNTING}, "--check", "--stdin-filename", "model.py", "-")
    assert "cells.py:5 writes to" in out


def test_each_project_of_a_collection_has_its_own_modules(migrate):
    user = model("from cells import Cell", "Cell(4)")
    migrate({"a/model.py": user, "a/cells.py": COUNTING, "b/model.py": user, "b/cells.py": PURE})
    assert Path("a/model.py").read_text() == user != Path("b/model.py").read_text()


def test_a_file_that_does_not_parse_is_a_stated_assumption(migrate):
    code, out = migrate(
        {
            "model.py": model("from cells import Cell", "Cell(4)"),
            "cells.py": "class Cell(:\n",
            "train.py": "import model\nprint 'old'\n",
        }
    )
    assert code == 0
    assert "assumed that `Cell`" in out and "train.py, which cannot be parsed" in out


def test_tensorflows_function_is_known_through_a_re_export(migrate):
    code = model("from compat import static_rnn").replace("tf.nn.static_rnn", "static_rnn")
    files = {"model.py": code, "compat.py": "from tensorflow.contrib.rnn import static_rnn\n"}
    assert migrate(files)[0] == 0
    assert "npu_dynamic_rnn" in Path("model.py").read_text()


@pytest.mark.parametrize(
    "code", [folding("from helpers import *"), folding("import helpers as h", "h.cut", "h.join")]
)
def test_imported_helpers_fold(code, migrate):
    migrate({"model.py": code, "helpers.py": HELPERS})
    assert Path("model.py").read_text().endswith("inputs=x, time_major=False)\n    return out\n")
    migrate({"model.py": code, "helpers.py": HELPERS.replace("axis=axis)", "axis=axis)[:3]")})
    assert "stack_steps(steps)" in Path("model.py").read_text()


def test_huaweis_helpers_fold_only_on_request(migrate):
    files = {"model.py": folding("from helpers import *", "npu_unstack", "npu_stack")}
    files["helpers.py"] = HUAWEIS
    migrate(files)
    assert "stack_steps(steps)" in Path("model.py").read_text()
    code, out = migrate(files, "--unsafe-fixes", ".")
    assert Path("model.py").read_text().endswith("inputs=x, time_major=False)\n    return out\n")
    assert code == 0 and "plain tf.unstack" in out and "plain tf.stack" in out


def test_what_an_imported_factory_makes_decides_the_fold(migrate):
    code = model("from cells import make", "make()").replace("outputs, state\n", "outputs[-1]\n")
    migrate({"model.py": code, "cells.py": TF + FACTORY.replace("Cell", GRU)})
    assert "unstack_steps" not in Path("model.py").read_text()
    migrate({"model.py": code, "cells.py": PURE + FACTORY})
    assert "unstack_steps" in Path("model.py").read_text()


def test_a_copy_of_static_rnn_counts_only_while_it_is_in_use(migrate):
    caller = model("from rnn import static_rnn").replace("tf.nn.static_rnn", "static_rnn")
    files = {"rnn.py": COPY, "model.py": caller}
    assert migrate(files)[0] == 1
    assert migrate(files, "--unsafe-fixes", ".")[0] == 0
    code, out = migrate({"other.py": "import rnn\nrun(rnn.static_bidirectional_rnn)\n"})
    assert code == 1 and "inside the project's own" in out


def test_a_copy_of_tensorflows_cells_is_assumed_and_a_cell_added_to_it_is_judged(migrate):
    copy = "from tensorflow.python.layers import base\nclass RNNCell(base.Layer): pass\n" + (
        "class GRUCell(RNNCell):\n    def call(self, x, state):\n        self.n += 1\n"
    )
    files = {"cells.py": copy + COUNTING.replace(GRU, "RNNCell")}
    code, out = migrate({**files, "model.py": model("import cells", "cells.GRUCell(4)")})
    assert code == 0 and "assumed that `cells.GRUCell`" in out
    assert migrate({**files, "model.py": model("import cells", "cells.Cell(4)")})[0] == 1


def test_only_its_own_field_of_a_record_is_fed(migrate):
    train = TF + (
        "import collections, model\nNet = collections.namedtuple('Net', 'x state')\n"
        "net = Net(x=tf.placeholder(t), state=model.build(steps)[1])\ns.run(op, {net.x: 0})\n"
    )
    assert migrate({"model.py": model(), "train.py": train})[0] == 0
    assert migrate({"model.py": model(), "train.py": train.replace("net.x", "net.state")})[0] == 1


def test_a_default_holds_if_no_caller_in_the_project_replaces_it(migrate):
    cells = f"{TF}def make(seed=None):\n"
    cells += f"    return tf.nn.rnn_cell.DropoutWrapper({GRU}(4), seed=seed)\n"
    code, out = migrate({"cells.py": cells, "model.py": model("import cells", "cells.make()")})
    assert code == 0 and "assumed" not in out
    code, out = migrate({"model.py": model("import cells", "cells.make(1)")})
    assert code == 1 and "cells.py:3 may seed dropout" in out


def test_sharing_a_table_does_not_make_a_file_a_user_of_the_loop(migrate):
    library = model() + "NAMES = []\ndef dense(name):\n    NAMES.append(name)\n"
    other = TF + "import model\ndef train():\n    tf.hessians(model.dense('a'), w)\n"
    assert migrate({"model.py": library, "other.py": other})[0] == 0


ADDS_LIB = "import os, sys\nsys.path.insert(0, os.path.join(HERE, '../lib/'))\n"
LAYOUTS = {
    "added by the file": ("lib", {}, ADDS_LIB),
    "added by a script": ("lib", {"train.py": ADDS_LIB + "import nets.model\n"}, ""),
    "added by an import": ("lib", {"paths.py": ADDS_LIB, "go.py": "import paths, nets.model"}, ""),
    "beside the script": (".", {"train.py": "from nets import model\n"}, ""),
}


@pytest.mark.parametrize(("folder", "files", "start"), LAYOUTS.values(), ids=list(LAYOUTS))
def test_an_import_may_mean_any_file_on_the_search_path(folder, files, start, migrate):
    files = {**files, "nets/cells.py": PURE + HELPERS}
    user = {"nets/model.py": model(start + "from cells import Cell", "Cell(4)")}
    assert migrate({**files, **user, "unused/cells.py": COUNTING})[0] == 0
    code, out = migrate({**user, f"{folder}/cells.py": COUNTING})
    assert code == 1 and f"{Path(folder, 'cells.py')}:5 writes to" in out
    backwards = HELPERS.replace("axis=axis)", "axis=axis)[::-1]")
    user = {"nets/model.py": folding(start + "from cells import cut, join")}
    migrate({**user, f"{folder}/cells.py": backwards})
    assert "stack_steps(steps)" in Path("nets/model.py").read_text()


@pytest.mark.parametrize(
    ("change", "folds"),
    [
        ("helpers.OTHER = 0", True),
        ("helpers.AXIS = 0", False),
        ("setattr(helpers, 'OTHER', 0)", True),
        ("setattr(helpers, name, 0)", False),
        ("helpers.cut = reversed", False),
        ("model.cut = reversed", False),
    ],
)
@pytest.mark.parametrize("changer", ["train.py", "settings.py"])
def test_what_another_file_replaces_does_not_fold(change, folds, changer, migrate):
    files = {
        "helpers.py": TF + "AXIS = 1\nOTHER = 1\n",
        "model.py": folding("from helpers import cut", join="tf.stack").replace("x, axis=1", "x"),
        "settings.py": "",
        "train.py": "import model, settings\nmodel.build(x)\n",
    }
    files["helpers.py"] += "def cut(x):\n    return tf.unstack(x, axis=AXIS)\n"
    files[changer] = f"import helpers, model\n{change}\n{files[changer]}"
    migrate(files)
    assert ("inputs=x" in Path("model.py").read_text()) == folds


@pytest.mark.parametrize(
    "patch",
    [
        f"{GRU}.call = noted",
        f"def apply():\n    {GRU}.call = noted\napply()",
        "import cells\ncells.Cell.call = noted",
        "tf.get_variable_scope().set_custom_getter(noted)",
    ],
)
def test_a_module_that_is_imported_for_its_patches_counts(patch, migrate):
    files = {
        "cells.py": PURE,
        "model.py": model("import cells", "cells.Cell(4)"),
        "patches.py": f"{TF}def noted(*arguments):\n    print(arguments)\n{patch}\n",
        "train.py": "import model\nmodel.build(x)\n",
    }
    assert migrate(files)[0] == 0
    code, out = migrate({**files, "train.py": "import patches\n" + files["train.py"]})
    assert code == 1 and "patches.py:3 " in out


def test_a_cell_that_is_picked_by_name_may_be_any_in_its_module(migrate):
    files = {"lib/__init__.py": "from .cells import *\n", "lib/cells.py": COUNTING}
    code, out = migrate({**files, "model.py": model("import lib", "getattr(lib, given)(4)")})
    assert code == 1 and "cells.py:5 writes to" in out


@pytest.mark.parametrize("change", ["", "from local import *", "exec(text)", "globals().update(d)"])
def test_an_axis_that_may_be_rebound_does_not_fold(change, migrate):
    code = folding(f"AXIS = 1\n{change}", "tf.unstack", "tf.stack").replace("=1", "=AXIS")
    migrate({"model.py": code, "local.py": "AXIS = 0\n"})
    assert ("inputs=x" in Path("model.py").read_text()) == (not change)


@pytest.mark.parametrize(
    ("registry", "before", "after"),
    [
        (f"KINDS = dict(a={GRU})", "", "kinds.KINDS.update(a=Cell)"),
        (
            f"KINDS = [{GRU}] * 2\ndef use(k):\n    global KINDS\n    KINDS = k",
            "",
            "kinds.use(Cell)",
        ),
        (
            "class Table(dict):\n    def add(self, k):\n        self[k.__name__] = k\n"
            f"KINDS = Table(a={GRU})",
            "@kinds.KINDS.add\n",
            "",
        ),
        (
            "class Table:\n    def __getitem__(self, k):\n        return self.all[k]\n"
            "KINDS = Table()",
            "",
            "kinds.KINDS.all = {'a': Cell}",
        ),
    ],
    ids=["a method", "a setter", "a decorator", "an own container"],
)
def test_a_cell_that_registers_itself_on_import_is_judged(registry, before, after, migrate):
    files = {
        "kinds.py": f"{TF}{registry}\n",
        "cells.py": COUNTING.replace("class", f"import kinds\n{before}class") + f"{after}\n",
        "model.py": model("import kinds", "kinds.KINDS[given](4)"),
        "train.py": "import cells, model\nmodel.build(x, 'a')\n",
    }
    code, out = migrate(files)
    assert code == 1 and "writes to `self.n`" in out
