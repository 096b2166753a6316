"""Runs the output of `--all` with no variable set, and compares it with the originals on 1.15."""

import itertools
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.markers import default_on, thorough
from tests.migrate import recording
from tests.migrate.execution import ROOT, evaluate, run_codemod
from tfnpu._src import compat

pytestmark = pytest.mark.skipif(compat.KERAS_3, reason="this stack lacks the extra `tf2`")
on_all_three = default_on("tf_keras", "tf26", "tf115")

# The switches last for a process. The project runs first, so that it is what loads TensorFlow.
DRIVER = """
import pickle, runpy, sys
from tests.migrate.execution import evaluate

entry, output, *programs = sys.argv[1:]
assert "tensorflow" not in sys.modules
sys.path.insert(0, entry.rpartition("/")[0])
results = {"losses": runpy.run_path(entry, run_name="__main__")["losses"]}
for program in programs:
    try:
        results[program.rpartition("/")[2]] = evaluate(program)
    except Exception as error:
        results[program.rpartition("/")[2]] = repr(error)
with open(output, "wb") as file:
    pickle.dump(results, file)
"""
NAMES = [program.name for program in recording.PROGRAMS]
# By default each program runs on the newest release, and every third on each of the older two.
_SHARES = itertools.cycle([("tf26",), ("tf115",), ()])
CASES = [
    pytest.param(
        program.name,
        marks=default_on("tf_keras", *share) if program.parent.name == "programs" else on_all_three,
    )
    for program, share in zip(recording.PROGRAMS, _SHARES)
]


def python(*arguments):
    variables = {key: value for key, value in os.environ.items() if key != "TF_USE_LEGACY_KERAS"}
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgraded")
    shutil.copytree(recording.DATA / "upgrade" / "project", folder / "project")
    for program in recording.PROGRAMS:
        shutil.copy(program, folder)
    return folder


@pytest.fixture(scope="module")
def unfinished(folder):
    """The files for which `--all` would not exit with 0."""
    report = json.loads(run_codemod("--all", "--output-format", "json", folder).stdout)
    assert report["errors"] == []
    return {Path(each["path"]).name for each in report["findings"] if each["status"] != "fixed"}


@pytest.fixture(scope="module")
def results(request, folder, unfinished):
    tests = [item for item in request.session.items if item.path == Path(__file__)]
    asked = {test.callspec.params.get("name") for test in tests if hasattr(test, "callspec")}
    passed = [folder / name for name in NAMES if name in asked - unfinished]
    python("-c", DRIVER, folder / "project" / "train.py", folder / "results", *passed)
    return pickle.loads((folder / "results").read_bytes())


@default_on("tf_keras")
def test_only_programs_whose_loop_may_stay_are_unfinished(unfinished):
    for name in unfinished:
        first_line = (recording.DATA / "programs" / name).read_text().splitlines()[0]
        assert first_line.endswith(("keep", "either")), name


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_the_original_on_1_15(name, results, unfinished):
    if name in unfinished:
        pytest.skip("--all leaves a call alone")
    assert not isinstance(results[name], str), results[name]
    recording.assert_agrees(name, results[name])


@on_all_three
def test_a_project_trains(results):
    assert results["losses"][-1] < results["losses"][0] / 2


@thorough
def test_eager_execution_stays_on_and_contrib_stays_in_reach(folder, unfinished):
    python(folder / "project" / "eager.py")
    if compat.TENSORFLOW_1:
        module = str(folder / "project" / "model" / "network.py")
        python("-c", f"import runpy; runpy.run_path({module!r})['crf']()")


@thorough
@pytest.mark.skipif(not compat.TENSORFLOW_1, reason="the originals need 1.15")
@pytest.mark.parametrize("program", recording.PROGRAMS, ids=NAMES)
def test_the_recording_is_of_the_original(program):
    recording.assert_agrees(program.name, evaluate(program))
