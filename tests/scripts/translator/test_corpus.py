import gzip
import hashlib
import io
from pathlib import Path

import pytest

from scripts.translator import corpus
from scripts.translator.errors import UsageError

CLEAN = "猫 が 寝る\n\nthe cat\n"
MESSY = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "spaces": " 猫  が\u3000寝る \n \t\nthe\tcat \n",
    "decomposed": CLEAN.replace("が", "か\u3099"),
    "no last newline": CLEAN[:-1],
    "other line breaks": "猫\u2028が\x85寝る\n\f\nthe\rcat\n",
}


def write(path, text):
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize("form", MESSY)
def test_a_messy_file_reads_as_the_clean_one(tmp_path, form):
    path = write(tmp_path / "messy", MESSY[form])
    assert list(corpus.read_file(path)) == ["猫 が 寝る", "", "the cat"]
    assert corpus.fingerprint(path) == hashlib.sha256(CLEAN.encode()).hexdigest()


def test_mixed_line_ends_are_not_one_sentence(tmp_path):
    with pytest.raises(UsageError, match="two kinds of line end"):
        list(corpus.read_file(write(tmp_path / "mixed", "a\rb\rc\n")))


def test_a_gzipped_table_gives_its_columns(tmp_path):
    path = tmp_path / "a.tsv.GZ"
    path.write_bytes(gzip.compress("\ufeffa  b\tx\t1\r\n\n\ty\t2\n".encode()))
    sides = corpus.Column(path, 2), corpus.Column(path, 1)
    assert list(corpus.read_pairs(*sides)) == [("x", "a b"), ("", ""), ("y", "")]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UsageError, match="whole gzip"):
        list(corpus.read_pairs(*sides))


def test_a_tab_inside_a_sentence_cannot_shift_the_columns(tmp_path):
    with pytest.raises(UsageError, match="line 2: 3 tab-separated columns, not 2"):
        list(corpus.read_file(corpus.Column(write(tmp_path / "a.tsv", "a\tx\nb\tc\ty\n"), 2)))


@pytest.mark.parametrize(
    ("encoding", "line"), [("shift_jis", 2), ("utf-16", 1), ("utf-16-le", 1), ("utf-16-be", 1)]
)
def test_other_encodings_are_refused_with_the_line(encoding, line):
    stream = io.BytesIO("cat\n猫\n".encode(encoding))
    with pytest.raises(UsageError, match=f"stdin, line {line}: .*Save it as UTF-8"):
        list(corpus.read_chunks(stream, "stdin"))


@pytest.mark.parametrize("name", ["missing", "."])
def test_an_unreadable_path_is_named(tmp_path, name):
    with pytest.raises(UsageError, match=f"Cannot read .*{tmp_path.name}"):
        list(corpus.read_file(tmp_path / name))


@pytest.mark.parametrize("tails", [("", ""), ("\n \n", ""), ("", "\r\n")])
def test_pairs_keep_empty_sides_and_ignore_trailing_blank_lines(tmp_path, tails):
    source = write(tmp_path / "source", "a\u2028b\n\nc\n" + tails[0])
    target = write(tmp_path / "target", "x\ny\n\n" + tails[1])
    assert list(corpus.read_pairs(source, target)) == [("a b", "x"), ("", "y"), ("c", "")]


@pytest.mark.parametrize("names", [("long", "short"), ("short", "long")])
def test_sides_of_different_lengths_are_refused(tmp_path, names):
    write(tmp_path / "long", "a\n\nb\n")
    write(tmp_path / "short", "x\n")
    with pytest.raises(UsageError, match=r"long, line 3: .*short ends before"):
        list(corpus.read_pairs(*(tmp_path / name for name in names)))


def test_only_trailing_blank_lines_leave_the_fingerprint_alone(tmp_path):
    texts = ["a\nb\n", "a\nb\n\n \n", "\na\nb\n", "a\n\nb\n", "a b\n", "ab\n", "b\na\n"]
    clean, trailing, *others = (corpus.fingerprint(write(tmp_path / "f", text)) for text in texts)
    assert clean == trailing
    assert len({clean, *others}) == 1 + len(others)


def test_the_toy_task_holds_out_its_dev_sentences():
    toy = Path(corpus.__file__).with_name("toy")
    train = dict(corpus.read_pairs(toy / "train.ja", toy / "train.en"))
    dev = dict(corpus.read_pairs(toy / "dev.ja", toy / "dev.en"))
    assert (len(train), len(dev)) == (1500, 60)
    assert not train.keys() & dev.keys()
