"""Runs the examples in README.md and docs/, and follows their links.

- A `python` block that starts with an import is a program, and is run. Any other is a fragment,
  and is only compiled. On a rule's page, the codemod must turn the first block into the second.
- Every `tfnpu` and `tfnpu-migrate` command in an `sh` block must parse. `tfnpu inspect` and
  `tfnpu convert` also run, if `SAMPLES` can make their source.
- The guide runs from top to bottom, in one folder.
"""

import ast
import contextlib
import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import tensorflow as tf

from tests.migrate.execution import ROOT, run_codemod
from tests.tfnpu.harness import needs_tf1_cells
from tests.tfnpu.machine import machine_fixture  # noqa: F401
from tests.tfnpu.weights.reference import random_gru
from tfnpu import weights
from tfnpu._src import compat
from tfnpu._src.commands import cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDE = ROOT / "docs" / "guide.md"
RULES = [page for page in PAGES if page.parent.name == "rules"]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

on_default_stack = pytest.mark.skipif(not compat.KERAS_3, reason="once is enough")


def text_of(page):
    return page.read_text(encoding="utf-8")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page, language):
    return [code for kind, code in FENCE.findall(text_of(page)) if kind == language]


def commands(code):
    lines = (shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines())
    return [words for words in lines if words]


def execute(code):
    exec(compile(code, "<example>", "exec"), {"__name__": "__main__"})


def write_keras_weights(path, *layers):
    model = tf.keras.Sequential([tf.keras.Input((None, 3)), *layers])
    # Keras 3 refuses to write weights alone under a plain .h5.
    model.save_weights("sample.weights.h5")
    os.rename("sample.weights.h5", path)


def write_encoder(path, **options):
    weights.write(random_gru(depth=3, units=4), path, **options)


def write_training_folder(_):
    os.mkdir("train")
    write_encoder("train/model.ckpt-9000", format="tensorflow")
    Path("train/checkpoint").write_text('model_checkpoint_path: "model.ckpt-9000"\n')


# The files that the examples read, by name.
SAMPLES = {
    "model.ckpt": lambda path: write_encoder(path, scope="encoder"),
    "last.pt": lambda path: write_encoder(path, scope="encoder"),
    **dict.fromkeys(["model.pt", "gru.pt", "gru.onnx"], write_encoder),
    **dict.fromkeys(["train/", "train/model.ckpt-9000"], write_training_folder),
    "model.keras": lambda path: tf.keras.Sequential(
        [tf.keras.Input((None, 3)), tf.keras.layers.GRU(4, name="encoder")]
    ).save(path),
    "old.h5": lambda path: write_keras_weights(path, tf.keras.layers.GRU(4, reset_after=False)),
    "model.weights.h5": lambda path: write_keras_weights(
        path, tf.keras.layers.GRU(4, return_sequences=True), tf.keras.layers.GRU(4)
    ),
    "opaque.npy": lambda path: weights.write(random_gru(80, 512, layers=2, directions=2), path),
}

PROGRAMS = [
    pytest.param(code, id=f"{name_of(page)}:{number}")
    for page in PAGES
    if page not in (GUIDE, *RULES)
    for number, code in enumerate(blocks(page, "python"), 1)
    if code.startswith(("import ", "from "))
]
COMMANDS = [
    pytest.param(words, id=f"{name_of(page)}:{' '.join(words)}")
    for page in PAGES
    for code in blocks(page, "sh")
    for words in commands(code)
    if Path(words[0]).name in ("tfnpu", "tfnpu-migrate")
]


@pytest.fixture
def reader(machine, tmp_path, monkeypatch):
    """An empty folder, and a process that the example cannot change for other tests."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", list(logging.root.handlers))
    level = logging.getLogger("tfnpu").level
    with tf.Graph().as_default() if compat.TENSORFLOW_1 else contextlib.nullcontext():
        yield
    logging.getLogger("tfnpu").setLevel(level)
    tf.keras.backend.clear_session()


@pytest.mark.parametrize("code", PROGRAMS)
def test_a_program_runs(code, reader):
    for library in ("onnxruntime", "torch"):
        if f"import {library}" in code and not compat.KERAS_3 and not find_spec(library):
            pytest.skip(f"this stack has no {library}")
    if "model.export(" in code and not compat.KERAS_3:
        pytest.skip("needs Keras 3")
    if "tfnpu.contrib" in code and compat.KERAS_3:
        pytest.skip("needs Keras 2")
    for name, make in SAMPLES.items():
        if f'"{name}"' in code:
            make(name)
    execute(code)


@on_default_stack
@pytest.mark.parametrize("words", COMMANDS)
def test_a_command_works(words, reader):
    program, *arguments = words
    if program.endswith("tfnpu-migrate"):
        from tfnpu_migrate.cli.arguments import parse

        parse(arguments)
        return
    source = getattr(cli._parser().parse_args(arguments), "source", None)
    if source in SAMPLES:
        SAMPLES[source](source)
        assert cli.main(arguments) == 0


@on_default_stack
@pytest.mark.parametrize(
    "page", [page for page in RULES if "## Example" in text_of(page)], ids=name_of
)
def test_a_rule_makes_the_change_that_its_page_shows(page):
    from tfnpu_migrate.base.options import Options
    from tfnpu_migrate.pipeline.core import migrate

    def statements(code):
        return [ast.unparse(node) for node in ast.parse(code).body]

    before, after = blocks(page, "python")[:2]
    has_imports = "import *" in before or before.startswith("import tensorflow")
    header = "" if has_imports else "import os\nimport tensorflow as tf\n"
    actual = statements(migrate(header + before, Options(select=frozenset([page.stem]))).text)
    expected = statements(after)
    assert [line for line in actual if line in expected or "import" not in line] == expected


@needs_tf1_cells
@pytest.mark.default_on("tf_keras", "tf115")
def test_the_guide(reader, capfd, monkeypatch):
    monkeypatch.delenv("TF_USE_LEGACY_KERAS", raising=False)
    for language, code in FENCE.findall(text_of(GUIDE)):
        if language == "sh":
            for words in commands(code):
                if words[0] == "tfnpu-migrate":
                    script = Path(words[-1])
                    original = script.read_text().splitlines()
                follow(words, monkeypatch)
        elif language == "python":
            execute(code)
        elif language == "diff":
            result = script.read_text().splitlines()
            changes = {f"-{line}" for line in original if line not in result}
            changes |= {f"+{line}" for line in result if line not in original}
            assert set(code.splitlines()) == changes
        else:
            verdict = code.splitlines()[0]
            assert verdict in capfd.readouterr().out.splitlines()


def follow(words, monkeypatch):
    program, *arguments = words
    if program == "cp":
        shutil.copy(arguments[0].replace("path/to/tfnpu", str(ROOT)), arguments[1])
    elif program == "tfnpu-migrate":
        assert run_codemod(*arguments).returncode == ("--diff" in arguments)
    elif program == "tfnpu":
        assert cli.main(arguments) == 0
    elif program == "python":
        subprocess.run([sys.executable, *arguments], check=True)
    elif program == "export":
        monkeypatch.setenv(*arguments[0].split("="))
    else:
        assert program == "pip", f"cannot run {words}"  # The stack has done this.


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)$", FENCE.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@on_default_stack
@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_fragments_compile_and_links_lead_somewhere(page):
    for code in blocks(page, "python"):
        compile(code, name_of(page), "exec")
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", FENCE.sub("", text_of(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
