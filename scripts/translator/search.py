"""Batched beam search. A beam of one is greedy search."""

from __future__ import annotations

from typing import Callable

import numpy as np

from .vocabulary import END, PAD, START

# (parents [B, K], tokens [B, K]) -> log probabilities [B, K, V]. Hypothesis k of a row is that
# row's hypothesis parents[k] of the call before, followed by tokens[k].
Advance = Callable[[np.ndarray, np.ndarray], np.ndarray]


def beam_search(
    advance: Advance, limits: np.ndarray, width: int, length_penalty: float
) -> list[list[int]]:
    """Each row's best tokens, without END and at most `limits[row]` of them.

    A finished hypothesis of n tokens, END included, scores its log probability divided by
    `((5 + n) / 6) ** length_penalty` (Wu et al., 2016). No row depends on another.
    """
    rows = np.arange(len(limits))[:, None]
    scores = np.full([len(limits), width], -np.inf)  # -inf marks a free place in the beam.
    scores[limits > 0, 0] = 0
    parents = np.zeros(scores.shape, np.int32)
    tokens = np.full(scores.shape, START, np.int32)
    history = np.zeros([*scores.shape, 0], np.int32)
    best: list[list[int]] = [[] for _ in limits]
    best_scores = np.full(len(limits), -np.inf)

    def divisor(length: int | np.ndarray) -> np.ndarray:
        return np.power((5 + length) / 6, length_penalty)

    while np.isfinite(scores).any():
        length = history.shape[2] + 1
        candidates = scores[:, :, None] + advance(parents, tokens)
        candidates[:, :, [PAD, START]] = -np.inf
        too_long = length > limits
        candidates[too_long, :, :END] = candidates[too_long, :, END + 1 :] = -np.inf

        flat = candidates.reshape([len(limits), -1])
        chosen = np.argpartition(flat, -width, axis=1)[:, -width:]
        parents, tokens = np.divmod(chosen.astype(np.int32), candidates.shape[2])
        scores = flat[rows, chosen]
        history = np.concatenate([history[rows, parents], tokens[:, :, None]], 2)

        for row, place in zip(*np.nonzero(tokens == END)):
            score = scores[row, place] / divisor(length)
            if score > best_scores[row]:
                best[row], best_scores[row] = history[row, place, :-1].tolist(), score
        # Going on only lowers a log probability, so this is the most that one can still reach.
        hopeless = scores / divisor(limits + 1)[:, None] <= best_scores[:, None]
        scores[(tokens == END) | hopeless] = -np.inf
    return best
