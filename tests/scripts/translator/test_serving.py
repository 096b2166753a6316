"""Using a trained run: pipes, n-best lists and exports."""

import gzip
import subprocess
import sys
import unicodedata

import sentencepiece

from scripts.translator.config import TOY_DATA
from tests.markers import not_default_on

from .runs import REFERENCES, ROOT, SOURCES, nmt, spawn

# A module that is None cannot be imported.
WITHOUT_US = "import sys; sys.modules.update(tfnpu=None, scripts=None)\n"
WITH_WORDS = """
import tensorflow as tf
lines = sys.stdin.buffer.read().decode().split("\\n")
model = tf.saved_model.load(sys.argv[1])
translate = model.signatures["serving_default"]
print(*(each.decode() for each in translate(tf.constant(lines))["translations"].numpy()), sep="\\n")
"""
WITH_PIECES = "import runpy; runpy.run_path(sys.argv[1] + '/translate.py', run_name='__main__')"


def assert_export_translates_alike(run, program, tmp_path, capsys):
    messy = ["", "☃ </s>", unicodedata.normalize("NFD", SOURCES[0]).replace(" ", "\u3000 ")]
    text = "\n".join(["\ufeff" + SOURCES[1], *messy, *SOURCES]).encode()
    (tmp_path / "in.ja").write_bytes(text)
    assert nmt("export", run, tmp_path / "export") == 0
    capsys.readouterr()
    assert nmt("translate", run, tmp_path / "in.ja") == 0
    command = [sys.executable, "-c", WITHOUT_US + program, tmp_path / "export"]
    exported = subprocess.run(command, input=text, stdout=subprocess.PIPE, check=True).stdout
    assert exported.decode() == capsys.readouterr().out


def test_an_export_with_words_translates_without_us(trained, tmp_path, capsys):
    assert_export_translates_alike(trained, WITH_WORDS, tmp_path, capsys)
    assert nmt("export", trained, tmp_path / "export") == 2
    assert "Name a new folder" in capsys.readouterr().err


@not_default_on("tf26")
def test_an_export_of_an_ensemble_translates_without_us(tmp_path, capsys):
    assert_export_translates_alike(
        ROOT / "tests/data/stored/nmt_run_2", WITH_WORDS, tmp_path, capsys
    )


@not_default_on("tf26")
def test_an_lstm_with_pieces_learns_whole_words_and_exports(tmp_path, capsys):
    # The target's model is the user's, with SentencePiece's own special ids.
    own = tmp_path / "own"
    sentencepiece.SentencePieceTrainer.train(
        input=TOY_DATA / "train.en", model_prefix=own, vocab_size=55, minloglevel=2
    )
    options = "--vocabulary-size 110 --max-length 40 --epochs 8 --held-out 20 --cell lstm"
    options = [*options.split(), "--feeding-layers", 1, "--target-vocabulary", f"{own}.model"]
    assert nmt("train", tmp_path / "run", *options) == 0
    last_line = capsys.readouterr().out.splitlines()[-1]
    assert last_line.startswith("Held out, beam 5: BLEU")
    assert float(last_line.split(" = ")[1].split()[0]) > 60
    assert_export_translates_alike(tmp_path / "run", WITH_PIECES, tmp_path, capsys)


@not_default_on("tf26")
def test_a_pipe_gets_each_answer_before_the_next_line(trained):
    with spawn("translate", trained, pipes=subprocess.PIPE) as process:
        for source, reference in zip(SOURCES[:2], REFERENCES):
            process.stdin.write(f"{source}\n".encode())
            process.stdin.flush()
            assert process.stdout.readline().decode() == f"{reference}\n"
    assert process.returncode == 0


def test_translates_a_tables_source_column_into_a_gzip_file(trained, tmp_path):
    rows = "".join(f"{b}\t{a}\n" for a, b in zip(SOURCES[:2], REFERENCES))
    (tmp_path / "in.tsv").write_text(rows, encoding="utf-8")
    options = ["--source-column", 2, "--output", tmp_path / "out.gz"]
    assert nmt("translate", trained, tmp_path / "in.tsv", *options) == 0
    assert (
        gzip.decompress((tmp_path / "out.gz").read_bytes()).decode().splitlines() == REFERENCES[:2]
    )


def test_n_best_lists_have_lines_and_falling_scores(trained, tmp_path, capsys):
    (tmp_path / "in.ja").write_text(f"\n{SOURCES[0]}\n", encoding="utf-8")
    assert nmt("translate", trained, tmp_path / "in.ja", "--n-best", 3) == 0
    empty, *rows = (line.split("\t") for line in capsys.readouterr().out.splitlines())
    numbers, scores, texts = zip(*rows)
    assert (empty, numbers, texts[0]) == (["1", "0.0000", ""], ("2",) * 3, REFERENCES[0])
    assert len(set(texts)) == 3
    assert 0 > float(scores[0]) > float(scores[1]) > float(scores[2])
    assert nmt("translate", trained, tmp_path / "in.ja", "--n-best", 6) == 2
