"""Runs a program in chunks of a fixed number of steps.

XLA compiles once for each shape. One compiled chunk serves sequences of every length.
"""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf

from ...compiler.program import RECORD, SEQUENCE, Program
from . import nodes, passes

STEPS = 16


def run(
    run_chunk: passes.Run, program: Program, arguments: Sequence[tf.Tensor], steps: tf.Tensor
) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
    """`passes.run`, through `run_chunk`. `steps` must be a multiple of `STEPS`."""
    count, chunk_steps = steps // STEPS, tf.constant(STEPS)
    given = dict(zip(passes.parameters(program), arguments))
    in_chunks = {
        n: tf.reshape(rows, [count, tf.shape(rows)[0] // count, program.nodes[n].width])
        for n, rows in given.items()
        if program.nodes[n].op in (SEQUENCE, RECORD)
    }
    states = [state for state, _ in program.updates]
    collected = [program.nodes[n] for n in (*program.outputs, *program.records)]
    first_state, first_sum = len(program.outputs), len(program.outputs) + len(states)

    def body(done: tf.Tensor, carried: Any, sums: Any, arrays: Any) -> tuple[Any, ...]:
        index = count - 1 - done if program.reverse else done
        chunk = {**given, **{n: rows[index] for n, rows in in_chunks.items()}}
        chunk.update(zip(states, carried))
        results, records = run_chunk(program, list(chunk.values()), chunk_steps)
        sums = [total + part for total, part in zip(sums, results[first_sum:])]
        rows = [*results[:first_state], *records]
        arrays = [array.write(index, value) for array, value in zip(arrays, rows)]
        return done + 1, results[first_state:first_sum], sums, arrays

    def empty_sum(factors: tuple[int, ...]) -> tf.Tensor:
        empty = [tf.zeros([0, program.nodes[n].width], program.nodes[n].dtype) for n in factors]
        return nodes.total(empty)

    arrays = [
        tf.TensorArray(tf.as_dtype(node.dtype), count, element_shape=[None, node.width])
        for node in collected
    ]
    start = (0, [given[n] for n in states], list(map(empty_sum, program.sums)), arrays)
    _, last_states, sums, arrays = tf.while_loop(lambda done, *_: done < count, body, start)
    rows = [tf.reshape(array.stack(), [-1, node.width]) for array, node in zip(arrays, collected)]
    return [*rows[:first_state], *last_states, *sums], rows[first_state:]
