import itertools

import numpy as np
import pytest
import tensorflow as tf

from scripts.translator.search import Results, beam_search, rewarded
from scripts.translator.vocabulary import END, PAD, START

SIZE = 6
WORDS = [token for token in range(SIZE) if token not in (PAD, START, END)]


def log_odds(row, prefix):
    """A model in which every prefix of every row has its own distribution."""
    logits = np.random.RandomState([row, len(prefix), *prefix]).normal(0, 1.5, SIZE)
    return logits - np.log(np.exp(logits).sum())


def n_best(rows, limits, width, length_penalty, count):
    def advance(prefixes, tokens):
        prefixes = tf.concat([prefixes, tokens[:, :, None]], 2)
        beams = zip(rows, prefixes.numpy())
        return tf.constant([[log_odds(r, p[1:]) for p in beam] for r, beam in beams]), prefixes

    start = tf.zeros([len(limits), 0], tf.int32)
    tokens, scores = beam_search(advance, start, tf.constant(limits), width, length_penalty, count)
    return [[row[row != PAD].tolist() for row in beam] for beam in tokens.numpy()], scores.numpy()


def search(*arguments):
    return [found[0] for found in n_best(*arguments, 1)[0]]


@pytest.mark.parametrize("length_penalty", [0, 1, 3])
def test_a_beam_that_holds_everything_finds_the_best_sequences(length_penalty):
    def score(row, words):
        tokens = [*words, END]
        total = sum(log_odds(row, tokens[:n])[token] for n, token in enumerate(tokens))
        return total / ((5 + len(tokens)) / 6) ** length_penalty

    limits = [3, 1, 2, 3, 3, 3, 2, 3]
    found, scores = n_best(range(len(limits)), limits, 40, length_penalty, 3)
    for row, limit in enumerate(limits):
        every = (list(w) for n in range(limit + 1) for w in itertools.product(WORDS, repeat=n))
        expected = sorted(every, key=lambda words, row=row: -score(row, words))[:3]
        assert found[row] == expected
        np.testing.assert_allclose(scores[row], [score(row, words) for words in expected])
    assert search(range(len(limits)), limits, 40, length_penalty) == [best[0] for best in found]


def test_a_beam_of_one_is_greedy():
    def greedy(row):
        words = []
        while len(words) < 7:
            token = max([*WORDS, END], key=log_odds(row, words).__getitem__)
            if token == END:
                break
            words.append(token)
        return words

    assert search(range(20), [7] * 20, 1, 1.0) == [greedy(row) for row in range(20)]


def test_a_row_does_not_depend_on_its_batch():
    limits = [5, 0, 9, 2, 7]
    alone = [search([row], [limit], 3, 2.0)[0] for row, limit in enumerate(limits)]
    assert search(range(5), limits, 3, 2.0) == alone
    assert alone[1] == []


def test_a_reward_for_each_token_reorders_the_results():
    tokens = tf.constant([[[4, PAD, PAD], [4, 5, 4], [5, 5, PAD], [PAD] * 3]] * 2)
    scores = tf.constant([[-1, -1.5, -2, -np.inf], [np.nan] * 4], tf.float64)
    found = rewarded(Results(tokens, scores), 0.5, 2)
    assert found.tokens[0].numpy().tolist() == [[4, 5, 4], [4, PAD, PAD]]
    np.testing.assert_array_equal(found.scores, [[0, -0.5], [np.nan] * 2])
