"""Translates with the model in this folder. It needs TensorFlow and SentencePiece.

Run `python translate.py < sentences.txt`, or import `translate`.
"""

from __future__ import annotations

import re
import sys
import unicodedata
from pathlib import Path
from typing import Sequence

import sentencepiece
import tensorflow as tf

_FOLDER = Path(__file__).resolve().parent
_model = tf.saved_model.load(str(_FOLDER))
_source, _target = (
    sentencepiece.SentencePieceProcessor(str(_FOLDER / f"{side}.model"))
    for side in ("source", "target")
)


def translate(sentences: Sequence[str]) -> list[str]:
    texts = (re.sub("^\ufeff", "", each) for each in sentences)
    cleaned = [" ".join(unicodedata.normalize("NFC", text).split()) for text in texts]
    pieces = tf.ragged.constant(_source.encode(cleaned), tf.int32, ragged_rank=1).to_tensor(-1)
    rows = _model.translate(pieces)["pieces"].numpy()
    return [" ".join(_target.decode(row[row >= 0].tolist()).split()) for row in rows]


if __name__ == "__main__":
    for number, line in enumerate(sys.stdin.buffer, 1):
        # Carriage returns end the lines of a text that has no line feed.
        for raw in line.splitlines() if number == 1 and not line.endswith(b"\n") else [line]:
            try:
                sentence = raw.decode()
            except UnicodeDecodeError:
                sys.exit(f"Line {number} is not UTF-8 text. Convert it with iconv.")
            sys.stdout.buffer.write(f"{translate([sentence])[0]}\n".encode())
            sys.stdout.flush()
