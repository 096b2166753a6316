"""Makes a program safe for rows that have ended, for engines that compute the padding too."""

from __future__ import annotations

from .program import SEQUENCE, Builder, Program, Value


def with_padding(program: Program, running_operand: int) -> Program:
    """Where the new boolean operand is false, a row gives zeros and keeps its state."""
    builder = Builder(program.nodes)
    running = builder.add(SEQUENCE, [], 1, "bool", running_operand)
    outputs = [running.apply("select", Value(builder, n), 0.0).number for n in program.outputs]
    updates = [
        (state, running.apply("select", Value(builder, new), Value(builder, state)).number)
        for state, new in program.updates
    ]
    return Program(tuple(builder.nodes), tuple(outputs), tuple(updates))
