"""The commands `tfnpu inspect` and `tfnpu convert`."""

from __future__ import annotations

import argparse
import dataclasses
import sys
from typing import Any

from ..weights import choosing
from ..weights.model import GRUWeights
from ..weights.options import Options
from ..weights.reading import read, read_all
from ..weights.writing import write


def add_to(commands: Any) -> None:
    """Add both to argparse's sub-commands."""
    inspect = commands.add_parser("inspect", help="list the GRUs in a weights file")
    _add_source(inspect, "FILE")
    inspect.set_defaults(run=_inspect)

    convert = commands.add_parser("convert", help="write a GRU's weights in another format")
    _add_source(convert, "SOURCE")
    convert.add_argument("target", metavar="TARGET", help="the file or checkpoint to write")
    convert.add_argument(
        "--name",
        action="append",
        help="which GRU, by its name or a unique part; repeat it to stack several, bottom first",
    )
    convert.add_argument("--to", **_format_flag("the target's format, if its ending is not enough"))
    convert.add_argument("--force", action="store_true", help="replace an existing target")
    convert.add_argument("--scope", help="a prefix for the names in the target")
    convert.add_argument(
        "--to-gate-order",
        choices=["zrh", "rzh"],
        help="for an Ascend target (default: --gate-order)",
    )
    for flag, what in [("--steps", "steps"), ("--batch-size", "rows")]:
        help = f"for an Ascend checkpoint: the number of {what} in the layer's input"
        convert.add_argument(flag, type=int, help=help)
    convert.set_defaults(run=_convert)


def _format_flag(help: str) -> dict[str, Any]:
    return {"type": str.lower, "choices": choosing.names(), "help": help}


def _add_source(parser: argparse.ArgumentParser, metavar: str) -> None:
    parser.add_argument("source", metavar=metavar, help="a file, or a checkpoint's prefix")
    parser.add_argument("--from", dest="format", **_format_flag("its format, if that is unclear"))
    facts = parser.add_argument_group("what the source does not record")
    facts.add_argument(
        "--activations",
        nargs=2,
        metavar=("GATES", "CANDIDATE"),
        help="such as: 'hardsigmoid(0.2, 0.5)' tanh",
    )
    facts.add_argument("--clip", type=float, help="OpenVINO: the bound on pre-activations")
    facts.add_argument("--gate-order", choices=["zrh", "rzh"], help="Ascend (default: zrh)")
    facts.add_argument("--depth", type=int, help="cuDNN: the width of the inputs")
    facts.add_argument("--units", type=int, help="cuDNN: the width of the state")
    facts.add_argument("--num-layers", type=int, help="cuDNN: the number of layers")
    ways = facts.add_mutually_exclusive_group()
    for flag, both in [("--bidirectional", True), ("--unidirectional", False)]:
        help = f"cuDNN: {'two directions' if both else 'one direction'}"
        ways.add_argument(flag, dest="bidirectional", action="store_const", const=both, help=help)
    facts.add_argument("--dtype", help="raw cuDNN: float16, float32 (the default) or float64")


def _stated(arguments: argparse.Namespace) -> dict[str, Any]:
    names = {field.name for field in dataclasses.fields(Options)} - {"scope", "steps", "batch_size"}
    return {name: value for name, value in vars(arguments).items() if name in names}


def _inspect(arguments: argparse.Namespace) -> int:
    found = read_all(arguments.source, format=arguments.format, **_stated(arguments))
    print("\n\n".join(map(_describe, found)))
    return 0


def _convert(arguments: argparse.Namespace) -> int:
    gru = read(arguments.source, arguments.name, format=arguments.format, **_stated(arguments))
    notes = write(
        gru,
        arguments.target,
        format=arguments.to,
        force=arguments.force,
        scope=arguments.scope,
        steps=arguments.steps,
        batch_size=arguments.batch_size,
        gate_order=arguments.to_gate_order or arguments.gate_order,
    )
    for side, side_notes in [("source", gru.notes), ("target", notes)]:
        for note in side_notes:
            print(f"tfnpu: note on the {side}: {note}", file=sys.stderr)
    print(f"Wrote {gru.name!r} to {arguments.target!r}")
    return 0


def _describe(gru: GRUWeights) -> str:
    variant = ["reset after" if gru.reset_after else "reset before", *map(str, gru.activations)]
    if gru.clip is not None:
        variant.append(f"clip {gru.clip:g}")
    one_way = "backward" if gru.backwards else "forward"
    rows = [
        ("format", gru.format),
        ("depth", gru.depth),
        ("units", ", ".join(map(str, gru.units if len(set(gru.units)) > 1 else gru.units[:1]))),
        ("layers", len(gru.layers)),
        ("directions", "forward and backward" if gru.bidirectional else one_way),
        ("variant", ", ".join(variant)),
        ("dtype", gru.layers[0][0].input_kernel.dtype),
        *(("note", note) for note in gru.notes),
    ]
    return "\n".join([repr(gru.name), *(f"  {label + ':':<12}{value}" for label, value in rows)])
