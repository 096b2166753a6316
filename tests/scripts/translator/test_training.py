"""When a training validates and stops, what it starts from, and which corpora it takes."""

import gzip
import shutil

import numpy as np
import pytest

from scripts.translator import training
from scripts.translator.config import Config, for_fine_tuning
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
    assert not list(tmp_path.glob("step-*"))


@pytest.mark.parametrize("stop", ["within the last epoch", "at an epoch's last step"])
def test_a_stop_leaves_no_trace_in_the_average(plain, corpus, tmp_path, scores, stop):
    first, last = steps_validated(plain)
    options = [*brief(corpus), "--average", 2]
    steps = last - 3 if stop == "within the last epoch" else first
    assert nmt("train", tmp_path, *options, "--max-steps", steps) == 0
    assert nmt("train", tmp_path, "--max-steps", 0) == 0
    assert {file.stem for file in tmp_path.glob("step-*")} == {f"step-{first}", f"step-{last}"}
    kept = [arrays(tmp_path, f"step-{step}") for step in (first, last)]
    for name, mean in arrays(tmp_path, "average").items():
        np.testing.assert_allclose(mean, (kept[0][name] + kept[1][name]) / 2, atol=1e-6)


def test_a_stop_uses_up_no_patience(corpus, tmp_path, scores):
    scores += [5, 1]
    options = [*brief(corpus), "--validate-every", 2, "--patience", 2]
    assert nmt("train", tmp_path, *options, "--max-steps", 3) == 0
    scores[:] = [1, 1]
    assert nmt("train", tmp_path, "--max-steps", 0) == 0
    assert steps_validated(tmp_path) == [2, 3, 4, 6]


@pytest.mark.parametrize(("averaged", "warns"), [(7, True), (8.5, False)])
def test_an_average_that_is_clearly_worse_is_named(
    corpus, tmp_path, scores, capsys, averaged, warns
):
    scores += [2, 9, averaged]
    assert nmt("train", tmp_path, *brief(corpus), "--average", 2) == 0
    assert ("The best checkpoint scores 9.00" in capsys.readouterr().out) == warns


def test_a_killed_run_ends_validated_and_averages_no_stale_file(
    corpus, tmp_path, scores, monkeypatch
):
    save = RunFolder.save

    def dying(self, name, variables, progress):
        save(self, name, variables, progress)
        if progress.epoch == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "save", dying)
        assert nmt("train", tmp_path, *brief(corpus), "--validate-every", 10, "--average", 3) == 130
    end = RunFolder(tmp_path).read_progress("last").step
    assert steps_validated(tmp_path) == [10] and end > 11
    shutil.copy(tmp_path / "step-10.npz", tmp_path / "step-11.npz")

    assert nmt("train", tmp_path, "--max-steps", 1) == 0
    history = RunFolder(tmp_path).read_progress("last").history
    assert [(each["epoch"], each["step"]) for each in history] == [(1, 10), (1, end)]
    first, last = arrays(tmp_path, "step-10"), arrays(tmp_path)
    for name, mean in arrays(tmp_path, "average").items():
        np.testing.assert_allclose(mean, (first[name] + last[name]) / 2, atol=1e-6)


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
    assert nmt("train", tmp_path / "run", *options) == 0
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
    # Every training sentence is now a known word.
    (raw / "dev.ja").write_bytes((raw / "dev.ja").read_bytes().replace(b" ", b""))
    assert nmt("train", tmp_path / "run", *brief(raw), "--min-count", 1) == 2
    assert "of the dev source tokens" in capsys.readouterr().err


def test_a_resumed_run_refuses_another_parent_or_vocabulary(plain, tmp_path, capsys):
    run = shutil.copytree(plain, tmp_path / "run")
    before = (run / "config.yaml").read_bytes()
    assert nmt("train", run, "--init-from", plain) == 2
    assert "did not start from" in capsys.readouterr().err
    assert nmt("train", run, "--target-vocabulary", plain / "source.words") == 2
    assert "is not its target_vocabulary" in capsys.readouterr().err
    assert (run / "config.yaml").read_bytes() == before


def test_no_preset_takes_a_fine_tuned_run_off_its_corpus():
    parent = Config(data="/corpus", src="en", tgt="ja", held_out=7, bleu_tokenizer="intl")
    for preset in (None, "small", "enja"):
        tuned = for_fine_tuning(parent, preset, {})
        assert tuned.training_files() == parent.training_files()
        assert (tuned.held_out, tuned.bleu_tokenizer) == (7, "intl")


def test_fine_tuning_keeps_the_regularisation():
    kept = {"dropout": 0.4, "word_dropout": 0.2, "label_smoothing": 0.05, "weight_decay": 0.15}
    tuned = for_fine_tuning(Config(src="ja", tgt="en", **kept), None, {})
    assert {name: getattr(tuned, name) for name in kept} == kept


def test_one_column_cannot_be_both_sides(tmp_path, capsys):
    (tmp_path / "train.tsv").write_text("a\tb\n")
    assert nmt("train", tmp_path / "run", "--data", tmp_path, "--source-column", 2) == 2
    assert "both the source and the target" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("reference", "tokenizer"),
    [
        ("mr. smith can 't go , he said .", "none"),
        ("He said, go!", "13a"),
        ("猫 が 寝 て い る 。", "none"),
        ("猫が寝ている。", "char"),
        ("猫在睡觉。", "zh"),
        ("你好吗\uff1f", "zh"),
        ("ឆ្មាកំពុងដេក", "char"),
    ],
)
def test_the_references_choose_the_tokenizer(reference, tokenizer):
    assert tokenizer_for([reference], "auto") == tokenizer
