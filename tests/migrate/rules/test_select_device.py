from textwrap import dedent

import pytest

from tests.migrate.checks import TF
from tests.migrate.placing import STAR, TFNPU, place, placed, reason

CODE = "NPU102"
FIT = "tf.keras.Sequential().fit(x)\n"
GUARD = 'if __name__ == "__main__":\n'


@pytest.mark.parametrize(
    "script",
    [
        "HERE\n# The model.\nmodel = build()\nmodel.fit(x)\n",
        "os.environ['A'] = '1'\ntf.compat.v1.disable_v2_behavior()\nHERE\n" + FIT,
        "for gpu in gpus:\n    tf.config.experimental.set_memory_growth(gpu, True)\nHERE\n" + FIT,
        "def hide():\n    tf.config.set_visible_devices([], 'GPU')\nhide()\nHERE\n" + FIT,
        "HERE\nx = tf.ones(1)\nos.environ['A'] = '1'\nprint(x)\n",
        f"SIZE = 1\ndef main():\n    {FIT}{GUARD}    HERE\n    main()\n",
        f"HERE\nONE = tf.ones(1)\n{GUARD}    print(ONE)\n",
        f"{GUARD}    args = parse()\n    os.environ['A'] = args.gpu\n    HERE\n    {FIT}",
        f"def main(_):\n    os.environ['A'] = ''\n    HERE\n    {FIT}{GUARD}    app.run(main)\n",
    ],
)
def test_goes_between_the_set_up_and_the_first_tensor(script):
    before = "".join(line for line in script.splitlines(True) if "HERE" not in line)
    after = script.replace("HERE", "tfnpu.select_device()")
    assert placed("import os\n" + TF + before, CODE) == "import os\n" + TF + TFNPU + after


@pytest.mark.parametrize(
    ("code", "taken"),
    [
        (TF + "def train():\n    " + FIT, None),
        (TF + "ONE = tf.ones(1)\nregister(ONE)\n", None),
        (TF + FIT, frozenset()),
        (TF + "from . import data\n" + FIT, None),
        (TF + "tf.compat.v1.Session()\n" + FIT, None),
        (STAR + TF + FIT, None),
        (
            "import os\nos.environ['KERAS_BACKEND'] = 'jax'\nimport keras\nkeras.Model().fit(x)\n",
            None,
        ),
        ("import sklearn  # No tensorflow.\nmodel.fit(x)\n", None),
    ],
)
def test_skips_libraries_and_scripts_with_sessions(code, taken):
    assert place(code, CODE, taken=taken).findings == []


def test_never_runs_on_import():
    code = f"{TF}ONE = tf.ones(1)\n{GUARD}    print(ONE)\n"
    assert "as it is imported" in reason(code, CODE, taken=frozenset())


def test_warns_of_an_earlier_seed():
    code = f"import os\n{TF}tf.random.set_seed(0)\nos.environ['A'] = ''\n{FIT}"
    [finding] = place(code, CODE).applied
    assert "seed of line 4" in finding.notes[0]


@pytest.mark.parametrize(("card", "prefer"), [("", ""), ("device_id=1", '"npu:1"')])
def test_replaces_open(card, prefer):
    code = f"import npu_device as npu\ndef start():\n    npu.open({card}).as_default()  # once\n"
    assert placed(code) == f"{TFNPU}def start():\n    tfnpu.select_device({prefer})  # once\n"


def test_open_moves_below_the_choice_of_gpus():
    rest = f"{TF}os.environ['CUDA_VISIBLE_DEVICES'] = '1'\n"
    code = f"import os\nimport npu_device\nnpu_device.open().as_default()\n{rest}{FIT}"
    assert placed(code) == f"import os\n{TFNPU}{rest}tfnpu.select_device()\n{FIT}"


def test_a_handle_that_is_kept_is_a_tie():
    code = dedent("""\
        import npu_device
        handle = npu_device.open().as_default()
    """)
    assert reason(code).endswith("by npu_device.open")


def test_warns_of_gpus_that_are_chosen_after_the_model_is_built():
    code = f"import os\n{TF}model = tf.keras.Model()\nos.environ['CUDA_VISIBLE_DEVICES'] = '1'\n"
    [finding] = place(code + "model.fit(x)\n", CODE).applied
    assert "move that above it" in finding.notes[0]


def test_an_open_whose_failure_is_handled_stays():
    code = dedent("""\
        try:
            import npu_device
            npu_device.open().as_default()
            on_npu = True
        except (ImportError, RuntimeError):
            on_npu = False
    """)
    assert place(code).findings == []
