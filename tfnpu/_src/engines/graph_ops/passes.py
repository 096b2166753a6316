"""Runs a program over the rows of all steps, laid end to end: the first step's, then the second's.

`counts` is the number of steps, or a vector with the number of rows that each step has.
"""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterable, Sequence

import tensorflow as tf

from ...compiler.program import CONSTANT, RECORD, SHARED, Program
from ...compiler.stages import Stage, stages
from . import nodes
from .steps import Steps

# `run`, or a function that does the same: (program, arguments, counts) -> (results, records)
Run = Callable[[Program, Sequence[tf.Tensor], tf.Tensor], Any]


def parameters(program: Program) -> list[int]:
    """The nodes that a run's arguments stand for, in their order."""
    return [n for n, node in enumerate(program.nodes) if not node.arguments and node.op != CONSTANT]


def arguments(program: Program, operands: Sequence[Any], records: Sequence[Any] = ()) -> list[Any]:
    given = [program.nodes[n] for n in parameters(program)]
    return [(records if node.op == RECORD else operands)[node.attribute] for node in given]


def run(
    program: Program,
    arguments: Sequence[tf.Tensor],
    counts: tf.Tensor,
    in_one_loop: bool = False,
    kind: type[Steps] = Steps,
) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
    """The program's results and records. `kind` is how its loops read and write even steps."""
    values: dict[Any, tf.Tensor] = {
        n: tf.cast(argument, program.nodes[n].dtype)
        for n, argument in zip(parameters(program), arguments)
    }
    first_states = {state: values.pop(state) for state, _ in program.updates}
    order = _with_slices_in_loops(program, stages(program, in_one_loop))
    last_states = {}
    for stage in order:
        if stage.is_loop:
            last_states.update(_run_loop(program, stage, values, first_states, counts, kind))
        else:
            nodes.evaluate(program, stage.nodes, values)
    results = [
        *(values[n] for n in program.outputs),
        *(last_states[state] for state, _ in program.updates),
        *(nodes.total([values[n] for n in factors]) for factors in program.sums),
    ]
    return results, [values[n] for n in program.records]


def _is_part_of_record(program: Program, n: int) -> bool:
    node = program.nodes[n]
    return node.op == "slice" and program.nodes[node.arguments[0]].op == RECORD


def _with_slices_in_loops(program: Program, order: list[Stage]) -> list[Stage]:
    """Let a loop read a step of a record once and split it, instead of reading each part."""
    parts = {n for n in range(len(program.nodes)) if _is_part_of_record(program, n)}

    def parts_read(numbers: Iterable[int]) -> set[int]:
        return parts.intersection(a for n in numbers for a in program.nodes[n].arguments)

    in_bulk = parts_read(n for stage in order if not stage.is_loop for n in stage.nodes)
    only_in_loops = parts - in_bulk - set(program.exported())
    return [
        Stage((*sorted(parts_read(numbers)), *numbers), True)
        if is_loop
        else Stage(tuple(n for n in numbers if n not in only_in_loops), False)
        for numbers, is_loop in order
    ]


def _run_loop(
    program: Program,
    stage: Stage,
    values: dict[Any, tf.Tensor],
    first_states: dict[int, tf.Tensor],
    counts: tf.Tensor,
    kind: type[Steps],
) -> dict[int, tf.Tensor]:
    """Add to `values` what is needed of the stage after its loop. Returns its last states."""
    own = set(stage.nodes)
    updates = {state: new for state, new in program.updates if state in own}
    steps = kind.of(counts, first_states[next(iter(updates))])

    read = {*updates.values(), *(a for n in own for a in program.nodes[n].arguments)} - own
    shared: dict[Any, tf.Tensor] = {n: values[n] for n in read if program.nodes[n].op in SHARED}
    readers = {n: steps.reader(values[n]) for n in sorted(read - set(shared))}
    for node in (program.nodes[n] for n in stage.nodes):
        if node.op == "matmul" and node.attribute:
            shared[nodes.transposed(node.arguments[1])] = tf.transpose(values[node.arguments[1]])

    later = [a for n, node in enumerate(program.nodes) if n not in own for a in node.arguments]
    later += [new for state, new in program.updates if state not in own]
    kept = sorted(own.intersection([*program.exported(), *later]))
    kept = [n for n in kept if not _is_part_of_record(program, n)]

    def body(time: tf.Tensor, states: list[tf.Tensor], arrays: list[Any]) -> tuple[Any, ...]:
        step = {**shared, **{n: reader(time) for n, reader in readers.items()}}
        step.update((n, steps.running(state, time)) for n, state in zip(updates, states))
        nodes.evaluate(program, stage.nodes, step)
        states = [steps.updated(old, step[n], time) for old, n in zip(states, updates.values())]
        arrays = [steps.written(array, time, step[n]) for array, n in zip(arrays, kept)]
        return time - 1 if program.reverse else time + 1, states, arrays

    _, states, arrays = tf.compat.v1.while_loop(
        lambda time, *_: time >= 0 if program.reverse else time < steps.count,
        body,
        (
            steps.count - 1 if program.reverse else 0,
            [first_states[state] for state in updates],
            [steps.array(program.nodes[n]) for n in kept],
        ),
        maximum_iterations=steps.bound(),
        parallel_iterations=32,
        back_prop=steps.back_prop,
        return_same_structure=True,
    )
    values.update((n, steps.joined(array, program.nodes[n])) for n, array in zip(kept, arrays))
    return dict(zip(updates, states))


def traced_once(run: Run, **options: Any) -> Run:
    """`run` as a `tf.function` that is traced once for each program, whatever its steps and rows.

    As a function, its loops are also a single op to whatever control flow surrounds them.
    """

    @functools.lru_cache(maxsize=64)
    def function(program: Program, specs: tuple[tf.TensorSpec, ...]) -> Any:
        def run_program(counts: tf.Tensor, *arguments: tf.Tensor) -> Any:
            return run(program, arguments, counts)

        # By keyword: the tf.function that Huawei's adapter installs misplaces other arguments.
        return tf.function(run_program, input_signature=specs, autograph=False, **options)

    def call(program: Program, arguments: Sequence[tf.Tensor], counts: tf.Tensor) -> Any:
        specs = [tf.TensorSpec([None] * counts.shape.rank, counts.dtype)]
        for n, argument in zip(parameters(program), arguments):
            node = program.nodes[n]
            shape = argument.shape if node.op in SHARED else [None, node.width]
            specs.append(tf.TensorSpec(shape, argument.dtype))
        return function(program, tuple(specs))(counts, *arguments)

    return call
