"""`tfnpu selftest`: it must pass a right engine, catch a wrong one and outlive one that crashes."""

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import default_on, thorough
from tfnpu._src import compat
from tfnpu._src.commands.cli import main
from tfnpu._src.engines import loop
from tfnpu._src.selftest import reference, report, trial
from tfnpu._src.selftest.cases import COARSE, FAILED, OK, REFUSED, WRONG, Case, Measurement, Outcome

from .. import ascend_stand_in
from ..machine import STAND_INS

once = default_on("keras3")


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in ("TFNPU_ENGINE", "TFNPU_DEVICE"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("cell", ["GRU", pytest.param("LSTM", marks=default_on("keras3", "tf115"))])
def test_tensorflow_agrees_with_the_reference(cell):
    assert trial.run(Case("loop", cell, has_lengths=True), on_card=False).verdict == OK


@thorough
@pytest.mark.parametrize(("cell", "verdict"), [("GRU", COARSE), ("LSTM", OK)])
def test_huaweis_ops_take_part(monkeypatch, cell, verdict):
    ascend_stand_in.install(monkeypatch)
    assert trial.run(Case("ascend", cell, has_lengths=True), on_card=True).verdict == verdict


@once
def test_right_outputs_with_a_wrong_gradient_are_wrong(monkeypatch):
    def run(call, right=loop.run):
        outputs, state = right(call)
        return outputs, tf.stop_gradient(state)

    monkeypatch.setattr(loop, "run", run)
    verdict, measurement, _ = trial.run(Case("loop", "GRU", has_lengths=False), on_card=True)
    assert verdict == WRONG
    assert measurement.output_error < 1e-5


@once
def test_a_refusal_is_no_failure_but_another_error_is(monkeypatch):
    refused = trial.run(Case("ascend", "GRU", has_lengths=False), on_card=False)
    assert refused == Outcome(REFUSED, reason="no Ascend NPU is in use")
    monkeypatch.setattr(loop, "run", lambda call: int("x"))
    failed = trial.run(Case("loop", "GRU", has_lengths=False), on_card=False)
    assert (failed.verdict, failed.reason[:11]) == (FAILED, "ValueError:")


@pytest.mark.parametrize(
    ("second", "on_card", "verdict"),
    [
        ([2, 4.0001], False, OK),
        ([2, 4.01], False, WRONG),
        ([2, 4.01], True, COARSE),
        ([2, 4.1], True, WRONG),
        ([2, np.nan], True, WRONG),
        ([[2, 4]], True, WRONG),
    ],
)
def test_verdicts(second, on_card, verdict):
    error = reference.error([np.ones(3), np.array(second)], [np.ones(3), np.array([2.0, 4])])
    assert Measurement("loop", 0, error, 1, 1).verdict(on_card) == verdict


@pytest.mark.parametrize(
    ("verdicts", "code"), [([OK, COARSE, REFUSED], 0), ([OK, WRONG], 1), ([REFUSED], 2)]
)
def test_exit_codes(verdicts, code):
    outcomes = {Case(str(n), "GRU", False): Outcome(each) for n, each in enumerate(verdicts)}
    assert report.conclusion(outcomes, "cpu:0")[1] == code


@pytest.mark.parametrize("seconds", ["0", "nan", "inf"])
def test_a_senseless_timeout_is_an_error(seconds, capsys):
    assert main(["selftest", "--timeout", seconds]) == 2
    assert "--timeout must be" in capsys.readouterr().err


@pytest.fixture
def in_each_worker(monkeypatch, tmp_path):
    """Installs the stand-in adapters, and runs the given code as a worker starts."""

    def install(code):
        (tmp_path / "sitecustomize.py").write_text(code)
        monkeypatch.syspath_prepend(str(STAND_INS))
        monkeypatch.syspath_prepend(str(tmp_path))

    return install


BREAKS_ONE_CASE = """
import os, resource, sys, time
from tfnpu._src.engines import fused

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

def run(call, right=fused.run):
    if "LSTM" in type(call.cell).__name__ and call.sequences.lengths is None:
        print("the driver's last words", file=sys.stderr, flush=True)
        {}
    return right(call)

fused.run = run
"""


@default_on("tf115")
@pytest.mark.parametrize(
    ("breakage", "options", "cause"),
    [
        ("os.abort()", [], "the process ended by SIGABRT"),
        pytest.param("time.sleep(999)", ["--timeout", "40"], "no answer in 40 s", marks=thorough),
    ],
)
def test_the_run_goes_on_after_a_lost_case(in_each_worker, capsys, breakage, options, cause):
    in_each_worker(BREAKS_ONE_CASE.format(breakage))
    assert main(["selftest", "--prefer=npu", "--engine=auto", "--engine=native", *options]) == 1
    printed = capsys.readouterr().out
    rows = [line.split("|")[1:5] for line in printed.splitlines() if line.startswith("| auto")]
    assert [[cell.strip() for cell in row] for row in rows] == [
        ["auto: fused", "GRU", "no", OK],
        ["auto: fused", "GRU", "yes", OK],
        ["auto", "LSTM", "no", FAILED],
        ["auto: fused", "LSTM", "yes", OK],
    ]
    for text in (f"TensorFlow {tf.__version__}", cause, "last words", "Not run: native"):
        assert text in printed
    assert printed.endswith("Of 4 cases on npu:0, 0 gave wrong numbers and 1 failed.\n")


@thorough
def test_a_card_that_does_not_start_ends_the_run(in_each_worker, capsys):
    in_each_worker("import ascend_host; ascend_host.card_works = False")
    assert main(["selftest", "--prefer", "npu", "--strict"]) == 2
    printed = capsys.readouterr()
    assert ("SIGABRT" if compat.TENSORFLOW_1 else "Failed open npu device") in printed.err
    assert not printed.out
