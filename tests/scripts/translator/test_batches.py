import random

import numpy as np
import pytest
import tensorflow as tf

from scripts.translator import batches
from scripts.translator.vocabulary import END, PAD

MAX_LENGTH = 20
ROWS = 8
_rng = random.Random(0)
PAIRS = [
    ([id] * _rng.randint(1, MAX_LENGTH), [id + 70_000] * _rng.randint(1, MAX_LENGTH))
    for id in range(4, 404)
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples") / "my run, take [2]"
    folder.mkdir()
    batches.write_examples(iter(PAIRS), folder, MAX_LENGTH, seed=1)
    return folder


@pytest.fixture(scope="module")
def first_epoch(folder):
    return read(folder)


def dataset(folder, **changes):
    options = {"batch_size": ROWS, "max_length": MAX_LENGTH, "seed": 1, "epoch": 0, **changes}
    return batches.epoch_batches(folder, **options)


def read(folder, **changes):
    return list(dataset(folder, **changes).as_numpy_iterator())


def pairs_of(batch):
    """Returns the real rows without END, having checked the layout of all rows."""
    sides = []
    for ids, lengths in (batch[:2], batch[2:]):
        assert ids.dtype == lengths.dtype == np.int32
        assert len(ids) == len(lengths) == ROWS
        assert np.array_equal(ids != PAD, np.arange(ids.shape[1]) < lengths[:, None])
        rows = [row[:length].tolist() for row, length in zip(ids, lengths) if length]
        assert all(row[-1] == END for row in rows)
        sides.append([row[:-1] for row in rows])
    return list(zip(*sides))


def contents(epoch):
    return [pairs_of(batch) for batch in epoch]


def test_an_epoch_has_every_pair_once(first_epoch):
    assert sorted(pair for batch in contents(first_epoch) for pair in batch) == PAIRS
    assert any(0 in batch.target_lengths for batch in first_epoch)


def test_a_batch_has_targets_of_similar_lengths_and_no_spare_columns(first_epoch):
    for batch in first_epoch:
        assert batch.source.shape[1] == batch.source_lengths.max()
        assert batch.target.shape[1] == batch.target_lengths.max()
        assert np.ptp(batch.target_lengths[batch.target_lengths > 0]) <= 2


def test_empty_and_long_pairs_are_skipped_and_counted(tmp_path):
    longest, over = [4] * MAX_LENGTH, [4] * (MAX_LENGTH + 1)
    pairs = [([], [4]), ([4], []), ([], over), (over, [4]), ([4], over), (longest, longest)]
    counts = batches.write_examples(pairs, tmp_path, MAX_LENGTH, seed=1)
    assert counts == batches.Counts(kept=1, empty=3, too_long=2)
    assert contents(read(tmp_path)) == [[(longest, longest)]]


def test_only_the_seed_and_the_epoch_decide_the_order(folder, first_epoch, tmp_path):
    expected = contents(first_epoch)
    assert contents(read(folder, seed=2)) != expected
    assert contents(read(folder, epoch=1)) != expected
    tf.random.set_seed(123)
    try:
        batches.write_examples(PAIRS, tmp_path, MAX_LENGTH, seed=1)
        assert contents(read(tmp_path)) == expected
    finally:
        tf.random.set_seed(None)


def test_skip_resumes_an_epoch(folder, first_epoch):
    assert contents(read(folder, skip=7)) == contents(first_epoch[7:])
    assert read(folder, skip=len(first_epoch)) == []


def test_fixed_shapes_pad_the_same_batches(folder, first_epoch):
    fixed = dataset(folder, fixed_shapes=True)
    shapes = [spec.shape.as_list() for spec in fixed.element_spec]
    assert shapes == [[ROWS, MAX_LENGTH + 1], [ROWS]] * 2
    assert contents(fixed.as_numpy_iterator()) == contents(first_epoch)


def test_a_sorted_corpus_larger_than_the_buffer_is_shuffled(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "_SHUFFLE_BUFFER", 200)
    batches.write_examples((([id], [id]) for id in range(4, 4004)), tmp_path, MAX_LENGTH, seed=1)
    order = np.concatenate([batch.source[:, 0] for batch in read(tmp_path, batch_size=500)])
    assert sorted(order) == list(range(4, 4004))
    assert abs(np.corrcoef(order, np.arange(4000))[0, 1]) < 0.1
    assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.1


@pytest.mark.parametrize(("width", "spare"), [(None, []), (4, [PAD])])
def test_pad_ends_each_row_and_adds_filler_rows(width, spare):
    ids, lengths = batches.pad([[7, 8], []], height=3, width=width)
    assert ids.tolist() == [[7, 8, END, *spare], [END, PAD, PAD, *spare], [PAD] * 3 + spare]
    assert lengths.tolist() == [3, 1, 0]
    assert ids.dtype == lengths.dtype == np.int32
