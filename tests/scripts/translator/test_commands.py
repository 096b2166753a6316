"""The commands, on the bundled task."""

import io
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from scripts.translator.config import TOY_DATA
from scripts.translator.learner import Learner
from scripts.translator.run_folder import RunFolder
from tests.markers import not_default_on

from .runs import (
    REFERENCES,
    ROOT,
    SOURCES,
    arrays,
    assert_same_model,
    brief,
    cluster_configs,
    nmt,
    spawn,
)


@pytest.mark.parametrize("options", [[], ["--beam-width", "1", "--npu-mode"]])
def test_translates_sentences_that_it_never_saw(trained, capsys, options):
    assert nmt("translate", trained, *options, TOY_DATA / "dev.ja") == 0
    found = capsys.readouterr().out.splitlines()
    assert len(found) == len(REFERENCES)
    assert np.mean([a == b for a, b in zip(found, REFERENCES)]) > 0.9


def test_writes_one_line_for_each_line_read(trained, tmp_path, monkeypatch):
    lines = ["", f" {SOURCES[0]} ", "$\\x$ ☃", "a\u2028b\x0cc", "  ", " ".join(SOURCES), SOURCES[1]]
    typed = io.BytesIO(("\ufeff" + "\r\n".join(lines)).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(typed))
    assert nmt("translate", trained, "--output", tmp_path / "out.en") == 0
    *found, after_last = (tmp_path / "out.en").read_text().split("\n")
    assert (len(found), after_last) == (len(lines), "")
    assert [found[n] for n in (0, 1, 4, 6)] == ["", REFERENCES[0], "", REFERENCES[1]]


def test_bad_input_leaves_the_output_file_alone(trained, tmp_path, capsys):
    (tmp_path / "in.ja").write_bytes("猫\n".encode() + "猫\n".encode("shift_jis"))
    (tmp_path / "out.en").write_text("mine")
    assert nmt("translate", trained, tmp_path / "in.ja", "--output", tmp_path / "out.en") == 2
    assert "line 2" in capsys.readouterr().err
    assert (tmp_path / "out.en").read_text() == "mine"
    assert len(list(tmp_path.iterdir())) == 2


def test_the_output_cannot_replace_the_input_or_the_model(trained, tmp_path, capsys):
    source = Path(shutil.copy(TOY_DATA / "dev.ja", tmp_path))
    for output in (source, trained / "best.npz"):
        before = output.read_bytes()
        assert nmt("translate", trained, source, "--output", output) == 2
        assert "Name another --output" in capsys.readouterr().err
        assert output.read_bytes() == before


def test_a_diverged_model_does_not_translate(plain, tmp_path, capsys):
    run = shutil.copytree(plain, tmp_path / "run")
    np.savez(
        run / "best.npz", **{**arrays(run), "output_bias": np.nan * arrays(run)["output_bias"]}
    )
    assert nmt("translate", run, TOY_DATA / "dev.ja") == 2
    assert "diverged" in capsys.readouterr().err


def test_a_misspelt_engine_is_a_plain_error(plain, monkeypatch, capsys):
    monkeypatch.setenv("TFNPU_ENGINE", "natve")
    assert nmt("evaluate", plain) == 2
    assert "TFNPU_ENGINE is 'natve'" in capsys.readouterr().err


@pytest.mark.filterwarnings("error:Glyph")
def test_plots_have_every_glyph(trained, tmp_path):
    (tmp_path / "in.ja").write_text(f"{SOURCES[0]}\n\n漢字 $\\x$\n", encoding="utf-8")
    assert nmt("translate", trained, tmp_path / "in.ja", "--plots", tmp_path / "plots") == 0
    assert sorted(path.name for path in (tmp_path / "plots").iterdir()) == ["1.png", "3.png"]


def test_evaluate_prints_bleu_with_its_signature(trained, capsys):
    assert nmt("evaluate", trained) == 0
    report = capsys.readouterr().out
    assert report.startswith("BLEU|nrefs:1|case:mixed|eff:no|tok:none|smooth:exp|version:")
    assert float(report.split(" = ")[1].split()[0]) > 95
    assert report in (trained / "train.log").read_text()


def test_tensorboard_has_the_curve(trained):
    (events,) = (trained / "tensorboard").iterdir()
    values = [v for e in tf.compat.v1.train.summary_iterator(str(events)) for v in e.summary.value]
    found = [tf.make_ndarray(value.tensor) for value in values if value.tag == "epoch/bleu"]
    history = RunFolder(trained).read_progress("last").history
    np.testing.assert_allclose(found, [epoch["bleu"] for epoch in history], rtol=1e-6)


KILLED_WHILE_SAVING = """
import os, signal, sys, numpy
from scripts.translator.__main__ import main

def savez(stream, progress, real=numpy.savez, **arrays):
    if '"step": 20,' in progress:
        stream.write(b"half a checkpoint")
        stream.flush()
        os.kill(os.getpid(), signal.SIGKILL)
    real(stream, progress=progress, **arrays)

numpy.savez = savez
main(sys.argv[1:])
"""


def test_a_killed_run_ends_where_a_whole_one_does(corpus, tmp_path):
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    options = [*map(str, brief(corpus, dropout=0.2)), "--save-every", "2", "--steady-epochs", "1"]
    command = [sys.executable, "-c", KILLED_WHILE_SAVING, "train", str(killed), *options]
    assert subprocess.call(command, cwd=ROOT) == -signal.SIGKILL
    progress = RunFolder(killed).read_progress("last")
    assert (progress.step, progress.epoch) == (18, 2)
    assert progress.batches > 0

    assert nmt("train", killed) == nmt("train", whole, *options) == 0
    assert_same_model(killed, whole, atol=0)
    histories = [RunFolder(run).read_progress("last").history for run in (killed, whole)]
    assert [epoch["loss"] for epoch in histories[0]] == [epoch["loss"] for epoch in histories[1]]


@not_default_on("tf26")
def test_a_messy_corpus_trains_the_same_model(plain, corpus, tmp_path, capsys):
    messy = shutil.copytree(corpus, tmp_path / "messy")
    for file in messy.iterdir():
        lines = file.read_text(encoding="utf-8").splitlines()
        lines = [" " + line.replace(" ", "  ").replace(" ", "\u2028", 1) for line in lines]
        lines.insert(3, "")
        file.write_bytes(("\ufeff" + " \r\n".join(lines)).encode())
    assert nmt("train", tmp_path / "run", *brief(messy)) == 0
    assert "150 pairs; skipped 1 empty and 0 with more" in capsys.readouterr().out
    assert_same_model(tmp_path / "run", plain, atol=0)


def test_refuses_to_resume_another_run(plain, corpus, tmp_path, capsys):
    before = {path: path.read_bytes() for path in plain.glob("*.*")}
    other = shutil.copytree(corpus, tmp_path / "other")
    (other / "train.en").write_text((other / "train.en").read_text().replace("the", "a", 1))
    assert nmt("train", plain, "--num-units", 11, "--data", other) == 2
    message = "num_units was 10 and is now 11; the training target has changed."
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in plain.glob("*.*")} == before


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("run.json", lambda old: old.replace(b"2", b"3"), "has format 3"),
        ("best.npz", lambda old: old[:999], "Cannot read the checkpoint"),
        ("config.yaml", lambda old: old.replace(b"layers: 1", b"layers: 2"), "does not fit"),
    ],
)
def test_names_the_damage_in_a_run(plain, tmp_path, capsys, name, edit, message):
    run = shutil.copytree(plain, tmp_path / "run")
    (run / name).write_bytes(edit((run / name).read_bytes()))
    assert nmt("evaluate", run) == 2
    assert message in capsys.readouterr().err


def test_a_stored_run_of_format_1_translates_and_resumes(tmp_path, capsys):
    run = shutil.copytree(ROOT / "tests/data/stored/nmt_run", tmp_path / "run")
    assert nmt("translate", run, TOY_DATA / "dev.ja") == 0
    assert capsys.readouterr().out == (run / "dev.expected").read_text()
    assert nmt("train", run, "--epochs", 7) == 0
    *_, stored, resumed = RunFolder(run).read_progress("last").history
    assert (stored["epoch"], resumed["epoch"]) == (6, 7)
    assert resumed["loss"] < stored["loss"]


def test_a_stored_run_of_format_2_translates_and_resumes(tmp_path, capsys):
    def table(text):
        numbers, scores, texts = zip(*(line.split("\t") for line in text.splitlines()))
        return (numbers, texts), np.array(scores, float)

    run = shutil.copytree(ROOT / "tests/data/stored/nmt_run_2", tmp_path / "run")
    assert nmt("translate", run, TOY_DATA / "dev.ja", "--n-best", 1) == 0
    found, expected = table(capsys.readouterr().out), table((run / "dev.expected").read_text())
    assert found[0] == expected[0]
    np.testing.assert_allclose(found[1], expected[1], rtol=0, atol=3e-4)

    before = arrays(run)
    assert nmt("train", run, "--epochs", 9) == 0
    *_, stored, resumed = RunFolder(run).read_progress("last").history
    assert (stored["epoch"], resumed["epoch"]) == (8, 9)
    assert resumed["loss"] < stored["loss"]
    after = arrays(run)
    for name, mean in arrays(run, "average").items():
        np.testing.assert_allclose(mean, (before[name] + after[name]) / 2, atol=1e-6)


def test_keeps_out_of_folders_that_are_in_use(plain, tmp_path, capsys):
    (tmp_path / "config.yaml").write_text("mine")
    assert nmt("train", tmp_path) == 2
    assert "holds other files" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    with RunFolder(plain).claim():
        assert nmt("train", plain) == 2
    assert "Another process is training" in capsys.readouterr().err


def test_npu_mode_has_one_static_graph_and_learns_the_same(plain, corpus, tmp_path, monkeypatch):
    graphs, step = [], Learner.step

    def recording(self, batch, *arguments):
        loss = step(self, batch, *arguments)
        graphs.append((loss.graph.as_graph_def(), [part.shape for part in batch]))
        return loss

    monkeypatch.setattr(Learner, "step", recording)
    assert nmt("train", tmp_path, *brief(corpus), "--npu-mode") == 0
    ((graph, shapes),) = graphs
    assert [shape.as_list() for shape in shapes] == [[12, 13], [12], [12, 13], [12]]
    assert not re.search(b"XlaMustCompile|TfnpuGru", graph.SerializeToString())
    assert_same_model(tmp_path, plain, atol=1e-4)


@not_default_on("tf26")
def test_two_mirrored_devices_match_one(plain, corpus, tmp_path):
    assert spawn("train", tmp_path, *brief(corpus), "--replicas", 2).wait() == 0
    assert "replicas: 2" in (tmp_path / "train.log").read_text()
    assert_same_model(tmp_path, plain, atol=1e-4)


def test_a_worker_waits_for_the_threads_that_could_abort_its_exit():
    # Exit hooks run in reverse, so this one runs after the worker's and before the pools' own.
    program = (
        "import atexit, multiprocessing.pool, multiprocessing.dummy as threads\n"
        "atexit.register(lambda: print('Still running:', threads.active_children()))\n"
        "from scripts.translator import hardware\n"
        "assert hardware.start('cpu', npu_mode=False, cluster=True).sum_over_replicas(3) == 3\n"
    )
    (config,) = cluster_configs(1)
    environment = {**os.environ, "TF_CONFIG": config}
    command = [sys.executable, "-c", program]
    printed = subprocess.check_output(command, cwd=ROOT, env=environment, text=True, timeout=300)
    assert "Still running: []" in printed


def test_two_workers_match_one_and_resume(plain, corpus, tmp_path):
    # One process trains the first epoch, so the workers also have to restore its checkpoint.
    assert nmt("train", tmp_path, *brief(corpus), "--epochs", 1) == 0
    workers = [spawn("train", tmp_path, "--epochs", 2, TF_CONFIG=c) for c in cluster_configs(2)]
    try:
        assert [worker.wait(300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    assert "replicas: 2" in (tmp_path / "train.log").read_text()
    assert_same_model(tmp_path, plain, atol=1e-4)


@not_default_on("tf26")
def test_speed_compares_models_that_compute_the_same(plain, capsys):
    assert nmt("speed", plain, "--batches", 1, "--rounds", 1) == 0
    table = capsys.readouterr().out
    assert all(name in table for name in ('"native"', '"auto"', "static_rnn", "keras.layers.GRU"))
