"""Keeps encoded pairs on disk and serves them as shuffled batches of similar lengths.

A pair is one record: an int32 matrix with a column for each side, as tall as the longer one.
PAD is 0, so `decode_raw` pads and parses a whole batch in one call.
"""

from __future__ import annotations

import random
from contextlib import ExitStack
from pathlib import Path
from typing import Iterable, NamedTuple, Sequence

import numpy as np
import tensorflow as tf

from .vocabulary import END, PAD

# Each shard is a random sample of the corpus, so even a sorted corpus is well shuffled while a
# shard fits in the buffer: up to about six million pairs.
_SHARDS = 128
_SHUFFLE_BUFFER = 50_000
_BYTES_PER_POSITION = 8


class Batch(NamedTuple):
    """Ids as int32 [rows, width], and lengths that count END. A filler row has length 0."""

    source: tf.Tensor
    source_lengths: tf.Tensor
    target: tf.Tensor
    target_lengths: tf.Tensor


class Counts(NamedTuple):
    """How many pairs were written, and how many were skipped for each reason."""

    kept: int
    empty: int
    too_long: int


def write_examples(
    pairs: Iterable[tuple[list[int], list[int]]], folder: Path, max_length: int, seed: int
) -> Counts:
    """Writes the pairs whose sides both have 1 to `max_length` ids, for `epoch_batches`."""
    rng = random.Random(seed)
    kept = empty = too_long = 0
    with ExitStack() as stack:
        shards = [stack.enter_context(tf.io.TFRecordWriter(path)) for path in _shards(folder)]
        for source, target in pairs:
            if not source or not target:
                empty += 1
            elif max(len(source), len(target)) > max_length:
                too_long += 1
            else:
                kept += 1
                ids, _ = pad([source, target], height=2)
                rng.choice(shards).write(ids.T.astype("<i4").tobytes())
    return Counts(kept, empty, too_long)


def epoch_batches(
    folder: Path,
    *,
    batch_size: int,
    max_length: int,
    seed: int,
    epoch: int,
    skip: int = 0,
    fixed_shapes: bool = False,
) -> tf.data.Dataset:
    """Returns every pair once, in an order that only `seed` and `epoch` decide.

    The first `skip` batches are left out. Each `Batch` has `batch_size` rows, and each side is as
    wide as its longest row, or `max_length + 1` with `fixed_shapes`.
    """
    width = max_length + 1
    buckets = tf.constant(_buckets(width), tf.int64)

    def bucket(record: tf.Tensor) -> tf.Tensor:
        target = tf.io.decode_raw(record, tf.int32)[1::2]
        return tf.gather(buckets, tf.math.count_nonzero(target))

    def parse(records: tf.Tensor) -> Batch:
        ids = tf.io.decode_raw(records, tf.int32, fixed_length=width * _BYTES_PER_POSITION)
        ids = tf.pad(ids, [[0, batch_size - tf.size(records)], [0, 0]])
        fields = []
        for side in tf.unstack(tf.reshape(ids, [batch_size, width, 2]), axis=2):
            lengths = tf.math.count_nonzero(side, axis=1, dtype=tf.int32)
            fields += [side if fixed_shapes else side[:, : tf.reduce_max(lengths)], lengths]
        return Batch(*fields)

    return (
        _shuffled_records(folder, random.Random(f"{seed} {epoch}"))
        .group_by_window(bucket, lambda _, window: window.batch(batch_size), batch_size)
        .skip(skip)
        .map(parse)
        .prefetch(4)
        .with_options(_without_autotuning())
    )


def pad(
    rows: Sequence[Sequence[int]], height: int, width: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows with END as [height, width or longest] ids, and their lengths."""
    if width is None:
        width = max(map(len, rows), default=0) + 1
    ids = np.full([height, width], PAD, np.int32)
    lengths = np.zeros([height], np.int32)
    for index, row in enumerate(rows):
        ids[index, : len(row)] = row
        ids[index, len(row)] = END
        lengths[index] = len(row) + 1
    return ids, lengths


def _shards(folder: Path) -> list[str]:
    return [str(folder / f"{index:03}.tfrecord") for index in range(_SHARDS)]


def _shuffled_records(folder: Path, rng: random.Random) -> tf.data.Dataset:
    # Not Dataset.shuffle, whose order also depends on tf.random.set_seed.
    seed = tf.constant(rng.getrandbits(63), tf.int64)

    def permute(index: tf.Tensor, records: tf.Tensor) -> tf.Tensor:
        keys = tf.random.stateless_uniform(tf.shape(records), tf.stack([seed, index]))
        return tf.gather(records, tf.argsort(keys, stable=True))

    records = tf.data.TFRecordDataset(rng.sample(_shards(folder), _SHARDS))
    return records.batch(_SHUFFLE_BUFFER).enumerate().map(permute).unbatch()


def _without_autotuning() -> tf.data.Options:
    """Nothing here needs tuning, and an epoch's end can wait a minute for the tuner to wake."""
    options = tf.data.Options()
    if hasattr(options, "autotune"):
        options.autotune.enabled = False
    else:  # TensorFlow 2.6
        options.experimental_optimization.autotune = False
    return options


def _buckets(longest: int) -> list[int]:
    """Returns the bucket of each length. A bucket spans about an eighth of its lengths."""
    starts = [0]
    for length in range(1, longest + 1):
        starts.append(length if length > starts[-1] * 9 / 8 else starts[-1])
    return starts
