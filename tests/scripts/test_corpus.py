import pytest

from scripts.encoder_demo import corpus
from scripts.encoder_demo.__main__ import main
from scripts.encoder_demo.corpus import END, RARE, Corpus, read_sentences
from tests.markers import independent_of_keras

pytestmark = independent_of_keras


@pytest.mark.parametrize(
    "text",
    [
        "a b\n猫 c\n",
        "\ufeffa b\n猫 c\n",
        "a b\r\n猫 c\r\n",
        "a b\r猫 c\r",
        "\na b\n \n\n猫 c\n\n",
        "a b\n猫 c",
        " a\tb \n猫\u3000c\n",
    ],
)
def test_reads_text_however_it_was_saved(tmp_path, text):
    path = tmp_path / "text"
    path.write_bytes(text.encode())
    assert read_sentences(path) == [["a", "b"], ["猫", "c"]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        ("猫".encode("shift_jis"), "not UTF-8"),
        ("cat".encode("utf-16-le"), "UTF-16"),
    ],
)
def test_an_unusable_file_is_named_with_the_cause(tmp_path, capsys, content, cause):
    path = tmp_path / "text"
    if content is not None:
        path.write_bytes(content)
    assert main(path) == 2
    message = capsys.readouterr().err
    assert str(path) in message
    assert cause in message


def test_rows_read_on_from_their_own_starts_and_wrap_around(monkeypatch):
    monkeypatch.setattr(corpus, "BATCH_SIZE", 2)
    monkeypatch.setattr(corpus, "STEPS", 2)
    monkeypatch.setattr(corpus, "MAX_VOCABULARY", 3)
    batches = Corpus([["b", "a", "a"], ["a"]]).batches()
    a = 2
    assert next(batches) == ([[RARE, a], [END, a]], [[a, a], [a, END]])
    assert next(batches) == ([[a, END], [END, RARE]], [[END, a], [RARE, a]])
