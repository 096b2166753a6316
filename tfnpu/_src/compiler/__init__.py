"""Reads a cell's step from its graph, and turns it into programs that the fast engines run.

`tracing` calls the cell in a graph of its own, and `lowering` turns those ops into a `program`.
`gradients` derives the backward program, and `stages` splits either into loops and bulk work.
"""

from .gradients import Programs, with_backward
from .lowering import CompiledStep, lower
from .program import Program
from .reuse import Recording
from .tracing import Obstacle, StepCall, Trace, trace

__all__ = [
    "CompiledStep",
    "Obstacle",
    "Program",
    "Programs",
    "Recording",
    "StepCall",
    "Trace",
    "lower",
    "trace",
    "with_backward",
]
