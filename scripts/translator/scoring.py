"""BLEU, from sacreBLEU."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from sacrebleu.metrics.bleu import BLEU

from .translation import Translator


class Score(NamedTuple):
    bleu: float
    report: str  # With the signature, which says how it was computed.


def score(
    translator: Translator, pairs: Sequence[tuple[str, str]], beam_width: int, tokenize: str
) -> Score:
    sources, references = zip(*pairs)
    metric = BLEU(tokenize=tokenize, force=True)
    result = metric.corpus_score(list(translator.translate(sources, beam_width)), [references])
    return Score(result.score, result.format(signature=str(metric.get_signature())))
