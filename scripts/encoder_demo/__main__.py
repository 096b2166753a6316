"""Exits 0 if the versions agree, 1 if they do not, and 2 if the text is unusable."""

from __future__ import annotations

import sys
from pathlib import Path

from .corpus import Corpus, TextError, read_sentences


def main(path: Path) -> int:
    try:
        sentences = read_sentences(path)
    except TextError as error:
        print(f"scripts/demo: error: {error}", file=sys.stderr)
        return 2
    print(f"Sentences in {path.name}: {len(sentences):,}", flush=True)

    from .comparison import compare  # Late, so that a bad file need not wait for TensorFlow.

    return 0 if compare(Corpus(sentences)) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
