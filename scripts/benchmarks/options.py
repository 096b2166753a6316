"""The command line. Standard library only, because it is read before anything is installed."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from .cases import CELLS, SESSION_STACKS, Shape
from .instruction_sets import CAPS
from .peers import LOOP, PEERS

SECTIONS = (
    "cells",
    "lstm",
    "gru",
    "layer",
    "fit",
    "first-step",
    "memory",
    "scaling",
    "changing-steps",
)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scripts/benchmark", description="Time tfnpu against its peers on the CPU."
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="run these sections")
    add(
        "--peers",
        nargs="+",
        choices=[*PEERS, LOOP],
        default=[*PEERS, LOOP],
        help="for the cells, lstm and gru sections; tfnpu and each one's baseline always run",
    )
    add("--cells", nargs="+", choices=CELLS, default=list(CELLS), help="for the cells section")
    add("--stacks", nargs="+", choices=SESSION_STACKS, default=SESSION_STACKS, help="likewise")
    add(
        "--instruction-set",
        choices=CAPS,
        help="for the kernel, and a cap for the peers that have a switch (default: the best)",
    )
    add(
        "--shape",
        action="append",
        type=_shape,
        metavar="T,B,H",
        help="steps, batch and units, in place of each section's own; may be repeated",
    )
    add("--threads", type=_positive, default=len(os.sched_getaffinity(0)), help="default: all")
    add("--seconds", type=float, default=1.5, help="time for each case (default: %(default)s)")
    add("--rounds", type=_positive, default=5, help="fewest rounds (default: %(default)s)")
    add(
        "--unroll-limit",
        type=int,
        default=0,
        metavar="T",
        help="longest T at which the gru section traces static_rnn with lengths, which is slow "
        "(default: %(default)s)",
    )
    add("--out", type=Path, metavar="DIR", help="write results.json, results.md and speed.png")
    add(
        "--render",
        nargs="+",
        type=Path,
        metavar="JSON",
        help="measure nothing and report these saved results; a later file's cases win",
    )
    return parser


def _positive(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def _shape(text: str) -> Shape:
    sizes = text.split(",")
    if len(sizes) != 3:
        raise argparse.ArgumentTypeError(f"{text!r} is not three sizes, such as 100,16,64")
    return Shape(*map(_positive, sizes))
