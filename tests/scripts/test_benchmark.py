import importlib.util
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from scripts.benchmarks import instruction_sets, report, timing
from scripts.benchmarks.cases import (
    CELLS,
    LARGE,
    SESSION_STACKS,
    SMALL,
    BenchmarkError,
    Case,
    Shape,
    variant,
)
from scripts.benchmarks.contender import Contender, check_agreement
from scripts.benchmarks.options import make_parser
from scripts.benchmarks.peers import LSTM_PEERS, PEERS
from scripts.benchmarks.problem import Problem
from scripts.benchmarks.results import merge
from scripts.benchmarks.stack_process import StackProcess
from scripts.benchmarks.targets import TARGETS
from scripts.environments import ROOT, STACKS, Environment
from tests.markers import independent_of_keras, thorough
from tfnpu._src.engines.native import library

pytestmark = independent_of_keras

needs_peers = pytest.mark.skipif(
    not importlib.util.find_spec("torch"), reason="needs the benchmark extra"
)


def gru_row(case, ours, keras, spread=0.01):
    times = {
        name: timing.summarize([seconds * (1 - 2 * spread), seconds, seconds * (1 + 2 * spread)])
        for name, seconds in (("tfnpu", ours), ("keras", keras))
    }
    rest = {"engines": {"xla": "small"}, "matmul_rate": 1e11, "limit": 0.001}
    return {**case._asdict(), "times": times, **rest}


def times_of(**seconds):
    return {name: timing.summarize([value]) for name, value in seconds.items()}


def cell_row(cell, shape, stack, native=0.1, auto=0.5):
    return {
        **Case(shape, False, True)._asdict(),
        "variant": variant(cell, stack),
        "cell": cell,
        "stack": stack,
        "tensorflow": {"tf115": "1.15.5", "tf_keras": "2.22.1"}[stack],
        "engines": {"fused": "large"},
        "times": times_of(static_rnn=1, tfnpu=auto, native=native, loop=0.8),
    }


def all_cell_rows():
    return [cell_row(c, shape, s) for c in CELLS for shape in CELLS[c] for s in SESSION_STACKS]


def run_of(*rows):
    return {"machines": ["A machine."], "sections": {"gru": list(rows)}}


def verdict(work, **sections):
    [target] = [t for targets in TARGETS.values() for t in targets if t.work == work]
    return target.judge(sections)[1]


def benchmark(*arguments):
    command = [sys.executable, "-m", "scripts.benchmarks", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("wrong", [1.001, np.nan])
@pytest.mark.parametrize(("index", "part"), [(0, "outputs"), (1, "input"), (3, "weight")])
def test_one_wrong_number_is_a_disagreement(index, part, wrong):
    right, peer = np.ones([2, 4, 3])
    check_agreement({"right": right, "peer": peer}, "right")
    peer[index, 1] = wrong
    with pytest.raises(BenchmarkError, match=f"{part}.* of peer"):
        check_agreement({"right": right, "peer": peer}, "right")


def test_a_peer_without_gradients_is_never_timed():
    calls = []
    contenders = {
        "right": Contender(lambda: np.ones([2, 3]), list),
        "lazy": Contender(lambda: calls.append(1) or np.ones([1, 3]), list),
    }
    with pytest.raises(BenchmarkError, match="lazy"):
        timing.compare(contenders, "right", seconds=0, rounds=3)
    assert calls == [1]


def test_each_round_starts_with_another_contender(monkeypatch):
    order = []
    monkeypatch.setattr(timing, "timed", lambda call: call() or 1.0)
    calls = {name: lambda name=name: order.append(name) for name in "abc"}
    assert timing.interleave(calls, seconds=0, rounds=3) == {name: [1.0] * 3 for name in "abc"}
    assert "".join(order) == "abcbcacab"


def test_an_outlier_moves_neither_median_nor_quartiles():
    assert timing.summarize([4, 1, 900, 3, 2]) == {"median": 3, "low": 2, "high": 4, "rounds": 5}


def test_ragged_lengths_span_all_steps_and_padding_is_not_counted_as_work():
    problem = Problem(Case(Shape(5, 10, 2), ragged=True, training=False))
    assert sorted(problem.lengths) == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    assert problem.flops() == 30 * 2 * (2 * 2 * 6)


@pytest.mark.parametrize(
    ("ratios", "expected"),
    [
        ([1.7, 1.6], "met"),
        ([9, 1.5], "missed"),
        ([1.5], "missed"),
        ([1.7], "partly measured"),
        ([], "not measured"),
    ],
)
def test_a_target_is_met_only_in_all_its_cases(ratios, expected):
    rows = [gru_row(Case(shape, True, True), 1, ratio) for shape, ratio in zip(LARGE, ratios)]
    assert verdict("Training, large shapes, ragged", gru=rows) == expected


@pytest.mark.parametrize(
    ("ratios", "expected"), [([2.2, 3], "met"), ([3, 2.1], "missed"), ([3], "partly measured")]
)
def test_a_target_under_fit_needs_both_layers(ratios, expected):
    case = Case(LARGE[0], True, True)
    rows = [{**gru_row(case, 1, r), "variant": kind} for kind, r in zip(["LSTM", "GRU"], ratios)]
    assert verdict("LSTM and GRU layers, large, masked", fit=rows) == expected


@pytest.mark.parametrize(("spread", "expected"), [(0.01, "missed"), (0.05, "partly measured")])
def test_slightly_slower_passes_only_within_noise(spread, expected):
    row = gru_row(Case(LARGE[0], False, True), 1.05, 1, spread)
    assert verdict("All shapes", gru=[row]) == expected


@pytest.mark.parametrize(("empty_call", "expected"), [(0.3, "partly measured"), (0.1, "missed")])
def test_native_inference_is_judged_against_the_better_runtime(empty_call, expected):
    row = gru_row(Case(SMALL[0], False, False), 5, 5)
    work = "Native inference, less an empty call"
    assert verdict(work, gru=[row]) == "not measured"
    times = {"native": 1.2, "onnxruntime": 2, "openvino": 1}
    row["times"].update({name: timing.summarize([time]) for name, time in times.items()})
    assert verdict(work, gru=[{**row, "empty_call": timing.summarize([empty_call])}]) == expected


def test_a_cell_target_needs_each_of_its_cells_on_both_stacks():
    work, rows = 'LSTM and GRU cells, small, "native"', all_cell_rows()
    assert verdict(work, cells=rows) == "met"
    assert verdict(work, cells=rows[1:]) == "partly measured"
    assert verdict(work, cells=[cell_row("own", SMALL[1], "tf115", native=9)]) == "not measured"
    assert verdict(work, cells=[cell_row("gru", SMALL[1], "tf_keras", native=0.34)]) == "missed"


def test_auto_may_not_be_slower_than_the_loop():
    assert verdict('All cells, "auto"', cells=all_cell_rows()) == "met"
    slow = cell_row("own", SMALL[1], "tf115", auto=0.85)
    assert verdict('All cells, "auto"', cells=[slow]) == "missed"


@pytest.mark.parametrize(("native", "expected"), [(0.9, "partly measured"), (1.1, "missed")])
def test_the_lstm_is_judged_against_pytorch_or_the_better_runtime(native, expected):
    training, inference = (Case(LARGE[0], False, mode)._asdict() for mode in (True, False))
    rows = [
        {**training, "times": times_of(native=native, pytorch=1)},
        {**inference, "times": times_of(native=native, pytorch=9, onnxruntime=2, openvino=1)},
    ]
    assert verdict('LSTM training, "native"', lstm=rows) == expected
    assert verdict('LSTM inference, "native"', lstm=rows) == expected


def test_the_report_keeps_apart_cells_and_stacks_that_share_a_shape():
    text = report.markdown(merge([{"machines": [], "sections": {"cells": all_cell_rows()}}]))
    assert "| GRUCell | (100, 16, 64) | 1.15.5 | 1000 | 1.25x | 2.00x (fused) | 10.00x |" in text
    assert text.count("(fused)") == 18


def test_the_lstm_rows_of_release_1_still_render():
    row = {**Case(SMALL[1], False, True)._asdict(), "variant": "Keras LSTMCell, tf.function"}
    row.update(engines={"loop": "no GRU"}, times=times_of(tfnpu=2, static_rnn=1, dynamic_rnn=3))
    text = report.markdown(merge([{"machines": [], "sections": {"lstm": [row]}}]))
    assert "| Keras LSTMCell, tf.function | (100, 16, 64) | training, full | loop | 0.50x |" in text


def test_dropout_is_off_for_the_check_and_on_for_the_timing():
    timed = []
    dropping = Contender(lambda: timed.append(1), list, lambda: np.ones([1, 3]))
    timing.compare(
        {"right": Contender(lambda: np.ones([1, 3]), list), "it": dropping}, "right", 0, 1
    )
    assert timed


def test_an_instruction_set_caps_the_peers_and_keeps_other_flags(monkeypatch):
    monkeypatch.setattr(os, "environ", {"XLA_FLAGS": "--mine"})
    instruction_sets.cap("avx2")
    assert os.environ["TFNPU_INSTRUCTION_SET"] == os.environ["ATEN_CPU_CAPABILITY"] == "avx2"
    assert os.environ["XLA_FLAGS"] == "--mine --xla_cpu_max_isa=AVX2"
    assert instruction_sets.without_xla_cap(os.environ)["XLA_FLAGS"] == "--mine"


def test_an_instruction_set_that_the_kernel_does_not_use_is_refused(monkeypatch):
    monkeypatch.setattr(library, "LOADED", library.Kernel(None, None, "avx2"))
    instruction_sets.check("avx2")
    with pytest.raises(BenchmarkError, match="using avx2"):
        instruction_sets.check("avx512")
    monkeypatch.setattr(library, "LOADED", library.Missing("this CPU lacks it"))
    instruction_sets.check(None)
    with pytest.raises(BenchmarkError, match="this CPU lacks it"):
        instruction_sets.check("avx512")


def test_more_memory_and_a_slow_first_step_miss_their_targets():
    case = Case(LARGE[0], True, True)._asdict()
    memory = {**case, "memory": {"tfnpu": {"peak": 130}, "keras": {"peak": 100}}}
    assert verdict("Peak memory, all shapes", memory=[memory]) == "missed"
    first = {**case, "seconds": {"tfnpu": 1, "static_rnn": 19}}
    assert verdict("First training step", **{"first-step": [first]}) == "missed"


def test_the_report_takes_a_repeated_case_from_the_later_run():
    first, second = (Case(shape, False, True) for shape in SMALL)
    earlier = run_of(gru_row(first, 0.5, 0.5), gru_row(second, 0.04, 0.02))
    text = report.markdown(merge([earlier, run_of(gru_row(first, 0.01, 0.03))]))
    assert "| (100, 1, 128) | full | xla | 3.00x | **10** ±1% | 30 ±1% | 1 |" in text
    assert "| (100, 16, 64) | full | xla | 0.50x | 40 ±1% | **20** ±1% | 1 |" in text
    assert "500" not in text
    assert text.count("A machine.") == 1


@pytest.mark.parametrize("shape", ["1,2", "1,0,2", "a,b,c"])
def test_a_bad_shape_is_a_usage_error(shape, capsys):
    with pytest.raises(SystemExit):
        make_parser().parse_args(["--shape", shape])
    assert "is not" in capsys.readouterr().err


@needs_peers
def test_rendering_another_file_is_a_plain_error(tmp_path):
    (tmp_path / "other.json").write_text("[1]")
    run = benchmark("--render", tmp_path / "other.json")
    assert run.returncode == 1
    assert run.stderr.startswith("scripts/benchmark: error: ")


def tiny_run(sections, folder, *options):
    budget = "--shape", "3,2,4", "--seconds", 0, "--rounds", 1
    run = benchmark("--only", *sections, *budget, *options, "--out", folder)
    assert run.returncode == 0, run.stderr
    saved = json.loads((folder / "results.json").read_text())["sections"]
    assert set(saved) == set(sections)
    return saved


def assert_renders_again(folder):
    again = folder / "again"
    assert benchmark("--render", folder / "results.json", "--out", again).returncode == 0
    assert (again / "results.md").read_bytes() == (folder / "results.md").read_bytes()


@needs_peers
def test_a_tiny_run_reports_every_peer_and_renders_again(tmp_path):
    saved = tiny_run(["gru", "lstm"], tmp_path, "--unroll-limit", 3)
    assert [len(row["times"]) for row in saved["lstm"]] == [3, len(LSTM_PEERS)]
    trainers = sum(peer.trains for peer in PEERS.values())
    assert [len(row["times"]) for row in saved["gru"]] == [trainers] * 2 + [len(PEERS)] * 2
    assert all(row["engines"] for row in saved["gru"])
    assert_renders_again(tmp_path)


@needs_peers
def test_the_cells_are_plotted_though_some_were_not_run():
    from scripts.benchmarks import plot

    rows = all_cell_rows()[1:]
    del rows[0]["times"]["native"]
    assert plot.speed_png(rows).startswith(b"\x89PNG")


@needs_peers
@thorough
def test_a_tiny_run_of_the_other_sections(tmp_path):
    tiny_run(["layer", "fit", "scaling"], tmp_path)
    assert_renders_again(tmp_path)


@pytest.fixture
def stacks():
    names = [name for name in SESSION_STACKS if Environment(STACKS[name]).python.exists()]
    if not names:
        pytest.skip("needs a stack with TensorFlow 1's cells")
    for name in names:
        Environment(STACKS[name]).prepare()  # `scripts/test --all` may still be installing it.
    return names


@needs_peers
@thorough
def test_a_tiny_run_of_every_cell(stacks, tmp_path):
    rows = tiny_run(["cells"], tmp_path, "--stacks", *stacks)["cells"]
    assert [row["variant"] for row in rows] == [variant(c, s) for c in CELLS for s in stacks]
    assert all(list(row["times"]) == ["static_rnn", "tfnpu", "native", "loop"] for row in rows)
    assert (tmp_path / "speed.png").exists()
    assert_renders_again(tmp_path)


@needs_peers
@thorough
def test_a_worker_that_fails_says_why(stacks, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with StackProcess(stacks[0]) as worker:
        worker.send("prepare", cell="unknown", shape=[1, 1, 1], names=[])
        with pytest.raises(BenchmarkError, match="KeyError: 'unknown'"):
            worker.receive()
