"""BLEU and chrF, from sacreBLEU."""

from __future__ import annotations

import re
from typing import NamedTuple, Sequence

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from .translation import Translator

_HAN = r"\u4e00-\u9fff"
_UNSPACED = r"\u3040-\u30ff\u0e00-\u109f\u1780-\u17ff"  # Kana, Thai, Lao, Tibetan, Burmese, Khmer


class Score(NamedTuple):
    bleu: float
    chrf: float
    report: str  # With the signatures, which say how each was computed.


def score(
    translator: Translator, pairs: Sequence[tuple[str, str]], beam_width: int, tokenize: str
) -> Score:
    sources, references = zip(*pairs)
    translations = translator.translate(sources, beam_width)
    metrics = BLEU(tokenize=tokenizer_for(references, tokenize), force=True), CHRF()
    bleu, chrf = (metric.corpus_score(translations, [references]) for metric in metrics)
    reports = [r.format(signature=str(m.get_signature())) for r, m in zip((bleu, chrf), metrics)]
    return Score(bleu.score, chrf.score, "; ".join(reports))


def tokenizer_for(references: Sequence[str], setting: str) -> str:
    """sacreBLEU's tokenizer: `setting`, or with "auto" the one that suits the references."""
    if setting != "auto":
        return setting

    def share(pattern: str) -> float:
        return sum(bool(re.search(pattern, line)) for line in references) / len(references)

    # Few words of these scripts are as long as this, so such a run means unsplit text.
    letter = f"[{_HAN}{_UNSPACED}]"
    if share(rf"{letter}{{7}}|{letter}[\u3001\u3002\uff01\uff0c\uff1f]") > 0.3:
        return "char" if share(f"[{_UNSPACED}]") > 0.3 else "zh"
    return "13a" if share(r"\w([.!?]\W?$|, )") > 0.2 else "none"
