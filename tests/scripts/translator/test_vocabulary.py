import pytest

from scripts.translator import vocabulary
from scripts.translator.errors import UsageError
from scripts.translator.vocabulary import END, PAD, START, UNKNOWN

# NFKC would change the third sentence.
SENTENCES = ["the cat sees the fish .", "猫 が 魚 を 見る 。", "ﬁne ½ ｶﾅ", "<pad> <unk> <s> </s>"]


@pytest.fixture(params=["words", "pieces"])
def kind(request):
    return request.param


@pytest.fixture
def stem(tmp_path):
    folder = tmp_path / "my run, take 2"
    folder.mkdir()
    return folder / "source.v1"


@pytest.fixture
def learned(kind, stem):
    return vocabulary.learn(kind, iter(["", *SENTENCES]), 1000, 1, stem)


def test_text_comes_back_unchanged_and_never_becomes_a_special_id(kind, stem, learned):
    loaded = vocabulary.load(kind, stem)
    assert len(loaded) == len(learned) < 1000
    for sentence in SENTENCES:
        ids = learned.encode(sentence)
        assert min(ids) > END
        assert loaded.decode([START, *ids, END, PAD]) == sentence
        assert loaded.split(sentence) == [loaded.token(id) for id in ids]


def test_unseen_text_is_unknown_but_keeps_its_label(learned):
    ids = learned.encode("the ☃☃ cat")
    assert learned.decode(ids) == "the <unk> cat"
    assert learned.split("the ☃☃ cat")[ids.index(UNKNOWN)] == "☃☃"
    assert [learned.token(id) for id in range(4)] == ["<pad>", "<unk>", "<s>", "</s>"]
    assert learned.encode("") == []
    assert learned.decode([]) == ""


def test_an_unseen_word_spelled_like_a_special_is_unknown(kind, stem):
    learned = vocabulary.learn(kind, ["a b"], 100, 1, stem)
    assert not {PAD, START, END} & set(learned.encode("<pad> <s> </s>"))


@pytest.mark.parametrize(("size", "min_count", "kept"), [(6, 1, "za"), (99, 2, "zab")])
def test_the_commonest_words_are_kept_with_ties_in_order(stem, size, min_count, kept):
    words = vocabulary.learn("words", ["b z a", "z rare b a z"], size, min_count, stem)
    assert [words.token(id) for id in range(4, len(words))] == list(kept)
    assert stem.with_name("source.v1.words").read_text().splitlines()[4:] == list(kept)


def test_pieces_come_quietly_from_a_repeatable_sample_of_the_whole_corpus(stem, monkeypatch, capfd):
    monkeypatch.setattr(vocabulary, "_SAMPLE_SIZE", 50)
    characters = [chr(0x4E00 + index) for index in range(500)]

    def known():
        pieces = vocabulary.learn("pieces", iter(characters), 1000, 1, stem)
        return [text for text in characters if UNKNOWN not in pieces.encode(text)]

    first = known()
    assert first == known()
    assert len(first) == 50
    assert first[0] < characters[100] < characters[400] < first[-1]
    assert capfd.readouterr() == ("", "")


def test_too_few_pieces_are_refused_with_a_size_that_works(stem):
    with pytest.raises(UsageError, match="at least 8"):
        vocabulary.learn("pieces", ["ab c"], 7, 1, stem)
    assert len(vocabulary.learn("pieces", ["ab c"], 8, 1, stem)) == 8


def test_a_size_without_room_for_text_is_refused(kind, stem):
    with pytest.raises(UsageError, match="Raise its size"):
        vocabulary.learn(kind, SENTENCES, 4, 1, stem)


@pytest.mark.parametrize("sentences", [[], [""], ["one endless line " * 1000]])
def test_pieces_need_sentences(stem, sentences):
    with pytest.raises(UsageError, match="sentence"):
        vocabulary.learn("pieces", sentences, 100, 1, stem)


@pytest.mark.usefixtures("learned")
def test_a_damaged_or_missing_file_is_refused(kind, stem):
    (path,) = stem.parent.iterdir()
    saved = path.read_bytes()
    for damaged in [b"", b"\xff\xfe", b"other\ntext\n", saved[:-1]]:
        path.write_bytes(damaged)
        with pytest.raises(UsageError, match=f"{path.name} is missing or damaged"):
            vocabulary.load(kind, stem)
    path.unlink()
    with pytest.raises(UsageError, match="missing or damaged"):
        vocabulary.load(kind, stem)


def test_pieces_cut_off_at_any_byte_are_refused(stem):
    vocabulary.learn("pieces", SENTENCES, 100, 1, stem)
    path = stem.with_name("source.v1.model")
    saved = path.read_bytes()
    for length in range(200):
        path.write_bytes(saved[:length])
        with pytest.raises(UsageError, match="damaged"):
            vocabulary.load("pieces", stem)
