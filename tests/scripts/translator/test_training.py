"""When a training validates and stops, what it starts from, and which corpora it takes."""

import gzip
import shutil

import numpy as np
import pytest

from scripts.translator import training
from scripts.translator.run_folder import RunFolder
from scripts.translator.scoring import Score, tokenizer_for
from tests.markers import not_default_on

from .runs import arrays, assert_same_model, brief, nmt

pytestmark = not_default_on("tf26")


def steps_validated(run):
    return [figures["step"] for figures in RunFolder(run).read_progress("last").history]


@pytest.fixture
def scores(monkeypatch):
    """The dev scores to come, which spare the searches."""
    queue = []
    monkeypatch.setattr(training, "score", lambda *_: Score(queue.pop(0) if queue else 0, 0, ""))
    return queue


def test_a_limit_of_steps_stops_and_can_be_lifted(plain, corpus, tmp_path, scores):
    options = [*brief(corpus), "--validate-every", 4, "--average", 3]
    assert nmt("train", tmp_path, *options, "--max-steps", 10) == 0
    assert steps_validated(tmp_path) == [4, 8, 10]
    kept = [arrays(tmp_path, f"step-{step}") for step in (4, 8, 10)]
    for name, mean in arrays(tmp_path, "average").items():
        np.testing.assert_allclose(mean, np.mean([each[name] for each in kept], 0), atol=1e-6)
    assert RunFolder(tmp_path).default_checkpoint == "average"

    assert nmt("train", tmp_path, "--max-steps", 0, "--average", 1) == 0
    assert_same_model(tmp_path, plain, atol=0)
    assert RunFolder(tmp_path).default_checkpoint == "best"


def test_patience_counts_validations_since_the_best(corpus, tmp_path, scores, capsys):
    scores += [1, 0, 3, 2, 3, 9]
    assert nmt("train", tmp_path, *brief(corpus), "--validate-every", 2, "--patience", 2) == 0
    assert steps_validated(tmp_path) == [2, 4, 6, 8, 10]
    assert "Stopping at step 10: no better dev BLEU" in capsys.readouterr().out


def test_a_limit_of_minutes_counts_earlier_sittings(plain, tmp_path, scores, capsys):
    run = shutil.copytree(plain, tmp_path / "run")
    minutes = RunFolder(run).read_progress("last").elapsed / 60
    assert nmt("train", run, "--epochs", 9, "--max-minutes", minutes) == 0
    assert "--max-minutes is reached" in capsys.readouterr().out
    assert steps_validated(run) == steps_validated(plain)


def test_fine_tuning_starts_from_the_other_runs_model(trained, corpus, tmp_path, scores, capsys):
    options = ["--init-from", trained, "--data", corpus, "--max-steps", 1]
    assert nmt("train", tmp_path / "other", *options, "--num-units", 9) == 2
    assert "Leave num_units out" in capsys.readouterr().err
    assert nmt("train", tmp_path / "run", *options, "--learning-rate", 1e-4) == 0
    assert (tmp_path / "run/source.words").read_bytes() == (trained / "source.words").read_bytes()
    tuned = arrays(tmp_path / "run")
    for name, before in arrays(trained, "best").items():
        assert 0 < np.abs(tuned[name] - before).max() < 1.1e-4


def test_a_gzipped_table_and_a_word_list_give_the_same_model(plain, corpus, tmp_path, scores):
    for stem in ("train", "dev"):
        sides = [(corpus / f"{stem}.{side}").read_bytes().splitlines() for side in ("en", "ja")]
        table = b"".join(b"%s\t%s\tCC BY\n" % pair for pair in zip(*sides))
        (tmp_path / f"{stem}.tsv.gz").write_bytes(gzip.compress(table))
    words = (plain / "target.words").read_text().split()[4:]
    (tmp_path / "words").write_text("<blank>\n" + "".join(f"{word}\t7\r\n" for word in words))
    options = [
        "--source-column",
        2,
        "--target-column",
        1,
        "--target-vocabulary",
        tmp_path / "words",
    ]
    assert nmt("train", tmp_path / "run", *brief(tmp_path), *options, "--min-count", 1) == 0
    assert_same_model(tmp_path / "run", plain, atol=0)


def test_raw_japanese_is_refused_with_the_way_out(corpus, tmp_path, capsys):
    raw = shutil.copytree(corpus, tmp_path / "raw")
    (raw / "train.ja").write_bytes((raw / "train.ja").read_bytes().replace(b" ", b""))
    assert nmt("train", tmp_path / "run", "--data", raw, "--src", "ja", "--tgt", "en") == 2
    assert "--tokens pieces" in capsys.readouterr().err
    assert not RunFolder(tmp_path / "run").started


@pytest.mark.parametrize(
    ("reference", "tokenizer"),
    [
        ("mr. smith can 't go , he said .", "none"),
        ("He said, go!", "13a"),
        ("猫 が 寝 て い る 。", "none"),
        ("猫が寝ている。", "char"),
        ("猫在睡觉。", "zh"),
    ],
)
def test_the_references_choose_the_tokenizer(reference, tokenizer):
    assert tokenizer_for([reference], "auto") == tokenizer
