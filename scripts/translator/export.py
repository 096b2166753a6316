"""Writes a run's model and search as a SavedModel that needs only TensorFlow."""

from __future__ import annotations

import shutil
import tempfile
import unicodedata
from pathlib import Path
from typing import Any, Sequence

import tensorflow as tf

from .config import Config
from .ensemble import Ensemble
from .errors import UsageError
from .search import Results
from .translation import search
from .vocabulary import END, PAD, UNKNOWN, Pieces, Vocabulary

ENGINE = "loop"  # Plain ops, which every TensorFlow and device has
_WITH_PIECES = Path(__file__).with_name("exported") / "translate.py"
# All that Python's str.split takes for a space, in RE2's syntax
_SPACES = r"[\s\v\x1c-\x1f\x85\p{Z}]+"


def export(
    model: Ensemble, config: Config, vocabularies: Sequence[Vocabulary], folder: Path
) -> None:
    """The folder appears whole or not at all."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists. Name a new folder, or remove that one first.")
    if tf.reduce_any([~tf.reduce_all(tf.math.is_finite(each)) for each in model.weights.values()]):
        raise UsageError("The model holds NaN, so its training diverged. Try another --checkpoint.")
    source, target = vocabularies
    module = tf.Module()
    module.weights = list(model.weights.values())

    def translate_ids(ids: tf.RaggedTensor) -> Results:
        ends = tf.fill([ids.nrows(), 1], END)
        whole = tf.concat([ids, tf.RaggedTensor.from_tensor(ends)], 1)
        lengths = tf.cast(whole.row_lengths(), tf.int32)
        found = search(model, whole.to_tensor(PAD), lengths, config, config.beam_width, 1)
        tokens = found.tokens[:, 0]
        return Results(tf.ragged.boolean_mask(tokens, tokens != PAD), found.scores[:, 0])

    if isinstance(source, Pieces) and isinstance(target, Pieces):
        module.translate = _for_pieces(translate_ids, source, target)
    else:
        module.translate = _for_words(translate_ids, source, target, module)

    folder.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=folder.absolute().parent) as staging:
        draft = Path(staging, "model")
        tf.saved_model.save(module, str(draft), signatures=module.translate)
        if isinstance(source, Pieces) and isinstance(target, Pieces):
            (draft / "source.model").write_bytes(source.saved)
            (draft / "target.model").write_bytes(target.saved)
            shutil.copy(_WITH_PIECES, draft)
        draft.replace(folder)


def _for_words(translate_ids: Any, source: Vocabulary, target: Vocabulary, owner: Any) -> Any:
    known = {source.token(id): id for id in range(END + 1, len(source))}
    # TensorFlow cannot normalise text, so the table also holds each word's decomposed spelling.
    known = {**{unicodedata.normalize("NFD", word): id for word, id in known.items()}, **known}
    pairs = tf.constant(list(known), tf.string), tf.constant(list(known.values()), tf.int32)
    table = owner.table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(*pairs), UNKNOWN
    )
    spellings = [target.token(id) for id in range(len(target))]

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "sentences")], autograph=False)
    def translate(sentences: tf.Tensor) -> dict[str, tf.Tensor]:
        text = tf.strings.regex_replace(sentences, "^\ufeff", "")
        words = tf.strings.split(tf.strings.regex_replace(text, _SPACES, " "))
        tokens, scores = translate_ids(words.with_values(table.lookup(words.values)))
        spelled = tokens.with_values(tf.gather(spellings, tokens.values))
        return {"translations": tf.strings.reduce_join(spelled, 1, separator=" "), "scores": scores}

    return translate


def _for_pieces(translate_ids: Any, source: Pieces, target: Pieces) -> Any:
    """It takes and gives SentencePiece's own ids, with rows filled with -1."""
    ids = [source.ids[piece] for piece in range(max(source.pieces) + 1)]

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32, "pieces")], autograph=False)
    def translate(pieces: tf.Tensor) -> dict[str, tf.Tensor]:
        rows = tf.ragged.boolean_mask(pieces, pieces >= 0)
        tokens, scores = translate_ids(rows.with_values(tf.gather(ids, rows.values)))
        found = tokens.with_values(tf.gather(target.pieces, tokens.values))
        return {"pieces": found.to_tensor(-1), "scores": scores}

    return translate
