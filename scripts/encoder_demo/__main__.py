"""Exits 0 if the two versions agree, 1 if they do not, and 2 if the text is unusable."""

from __future__ import annotations

import sys
from pathlib import Path

from .corpus import MAX_WORDS, Corpus, TextError, read_sentences


def main(path: Path) -> int:
    try:
        sentences = read_sentences(path)
    except TextError as error:
        print(f"scripts/demo: error: {error}", file=sys.stderr)
        return 2
    cut = sum(len(sentence) > MAX_WORDS for sentence in sentences)
    note = f" ({cut:,} cut to {MAX_WORDS} words)" if cut else ""
    print(f"Sentences in {path.name}: {len(sentences):,}{note}", flush=True)

    from .comparison import compare  # Late, so that a bad file need not wait for TensorFlow.

    return 0 if compare(Corpus(sentences)) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
