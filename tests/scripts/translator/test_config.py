import dataclasses

import pytest

from scripts.translator.config import PRESETS, Config, combine, read_settings, to_yaml
from scripts.translator.errors import UsageError


def read(tmp_path, content):
    path = tmp_path / "config.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_settings(path)


def test_reads_a_file_as_people_type_it(tmp_path):
    text = "\ufeff# mine\r\nSrc: no\r\n\r\nlearning-rate: 1e-3\r\ntokens: Pieces \r\ndata: corpus"
    assert read(tmp_path, text) == {
        "src": "no",
        "learning_rate": 0.001,
        "tokens": "pieces",
        "data": str(tmp_path / "corpus"),
    }


@pytest.mark.parametrize("preset", PRESETS)
def test_a_written_config_reads_back_the_same(tmp_path, preset):
    config = dataclasses.replace(PRESETS[preset], data="/a: #b/日本 'c'", src="no", decay=1e-7)
    assert Config(**read(tmp_path, to_yaml(config))) == config


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("epochs: 3\nnum_unit: 8", "line 2: 'num_unit' is no setting. The nearest is num_units"),
        ("epochs: 3\nEpochs: 4", "line 2: epochs is set twice"),
        ("epochs: 2.5", "epochs must be a whole number from 1, but is '2.5'"),
        ("dropout: 1", "dropout must be a number from 0 to below 1"),
        ("learning_rate: nan", "learning_rate must be a number above 0"),
        ("epochs: [1, 2]", "epochs takes one value"),
        ("epochs=3", "one `name: value` a line"),
        ("epochs: '3", "as a YAML file"),
        ("epochs: 3".encode("utf-16"), "in UTF-8"),
    ],
)
def test_names_the_mistake(tmp_path, content, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, content)


def test_a_corpus_of_ones_own_does_not_get_the_toy_model():
    assert combine(None, None, {}) == PRESETS["toy"]
    own = {"data": "/corpus", "src": "de", "tgt": "fr"}
    assert combine(None, None, own) == dataclasses.replace(PRESETS["small"], **own)
    with pytest.raises(UsageError, match="--src"):
        combine(None, None, {"data": "/corpus"})
    with pytest.raises(UsageError, match="--data"):
        combine(None, "enja", {})
