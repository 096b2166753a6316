"""The commands `tfnpu inspect` and `tfnpu convert`."""

from __future__ import annotations

import argparse
import dataclasses
import sys
from typing import Any, Iterator

from ..weights import choosing
from ..weights.model import KINDS, Weights
from ..weights.options import Options
from ..weights.reading import find, label, pick
from ..weights.unreadable import Found, Unreadable, readable
from ..weights.writing import write


def add_to(commands: Any) -> None:
    """Add both to argparse's sub-commands."""
    inspect = commands.add_parser("inspect", help="list the RNNs in a weights file")
    _add_source(inspect, "FILE")
    inspect.set_defaults(run=_inspect)

    convert = commands.add_parser("convert", help="write an RNN's weights in another format")
    _add_source(convert, "SOURCE")
    convert.add_argument("target", metavar="TARGET", help="the file or checkpoint to write")
    convert.add_argument(
        "--name",
        action="append",
        help="which one, by its name or a unique part; repeat it to stack several, bottom first",
    )
    convert.add_argument("--to", **_format_flag("the target's format, if its ending is not enough"))
    convert.add_argument("--force", action="store_true", help="replace an existing target")
    convert.add_argument("--scope", help="a prefix for the names in the target")
    convert.add_argument(
        "--to-gate-order",
        choices=["zrh", "rzh"],
        help="for an Ascend target (default: --gate-order)",
    )
    convert.add_argument(
        "--to-forget-bias",
        type=float,
        help="what a TensorFlow or Ascend target's LSTM will add at run time (default: its own)",
    )
    convert.add_argument(
        "--to-cell",
        metavar="CLASS",
        help="the TensorFlow or PyTorch class that will load the target, such as BasicLSTMCell",
    )
    convert.add_argument(
        "--no-bias", action="store_true", help="for a PyTorch module made with bias=False"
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
    parser.add_argument(
        "--kind", type=str.lower, choices=[*KINDS, "all"], help="only this kind of cell"
    )
    facts = parser.add_argument_group("what the source does not record")
    facts.add_argument(
        "--activations",
        nargs=2,
        metavar=("GATES", "CANDIDATE"),
        help="such as: 'hardsigmoid(0.2, 0.5)' tanh",
    )
    facts.add_argument("--activation", help="the cell's own, such as relu; gates stay sigmoid")
    facts.add_argument(
        "--forget-bias", type=float, help="TensorFlow, Ascend: what the LSTM adds at run time"
    )
    facts.add_argument(
        "--cell", metavar="CLASS", help="TensorFlow: the stock cell that the weights are for"
    )
    facts.add_argument("--cell-clip", type=float, help="TensorFlow: the bound on the cell state")
    facts.add_argument("--projection-clip", type=float, help="TensorFlow: LSTMCell's proj_clip")
    facts.add_argument("--clip", type=float, help="OpenVINO: the bound on pre-activations")
    facts.add_argument("--gate-order", choices=["zrh", "rzh"], help="Ascend's GRU (default: zrh)")
    facts.add_argument("--depth", type=int, help="cuDNN: the width of the inputs")
    facts.add_argument("--units", type=int, help="cuDNN: the width of the state")
    facts.add_argument("--num-layers", type=int, help="cuDNN: the number of layers")
    ways = facts.add_mutually_exclusive_group()
    for flag, both in [("--bidirectional", True), ("--unidirectional", False)]:
        help = f"cuDNN: {'two directions' if both else 'one direction'}"
        ways.add_argument(flag, dest="bidirectional", action="store_const", const=both, help=help)
    facts.add_argument("--dtype", help="raw cuDNN: float16, float32 (the default) or float64")


def _stated(arguments: argparse.Namespace) -> Options:
    names = {field.name for field in dataclasses.fields(Options)} - {"scope", "steps", "batch_size"}
    return Options(**{name: value for name, value in vars(arguments).items() if name in names})


def _inspect(arguments: argparse.Namespace) -> int:
    found = find(arguments.source, arguments.format, _stated(arguments))
    if all(isinstance(each, Unreadable) for each in found):
        readable(found[0])
    print("\n\n".join(map(_describe, found)))
    return 0


def _convert(arguments: argparse.Namespace) -> int:
    stated = _stated(arguments)
    found = find(arguments.source, arguments.format, stated)
    weights = pick(found, arguments.name, stated, label(arguments.source))
    notes = write(
        weights,
        arguments.target,
        format=arguments.to,
        force=arguments.force,
        scope=arguments.scope,
        steps=arguments.steps,
        batch_size=arguments.batch_size,
        gate_order=arguments.to_gate_order or arguments.gate_order,
        forget_bias=arguments.to_forget_bias,
        cell=arguments.to_cell,
        bias=not arguments.no_bias,
    )
    passed_over = [
        f"It also holds the {KINDS[each.kind]._TITLE} {each.name!r}. "
        f"Take that with --kind {each.kind}."
        for each in found
        if each.kind != weights.kind and all(name in each.name for name in arguments.name or ())
    ]
    for side, side_notes in [("source", [*weights.notes, *passed_over]), ("target", notes)]:
        for note in side_notes:
            print(f"tfnpu: note on the {side}: {note}", file=sys.stderr)
    print(f"Wrote {weights.name!r} to {arguments.target!r}")
    return 0


def _describe(found: Found) -> str:
    rows = _rows(found)
    return "\n".join([repr(found.name), *(f"  {title + ':':<12}{value}" for title, value in rows)])


def _rows(found: Found) -> list[tuple[str, Any]]:
    if isinstance(found, Unreadable):
        return [("variant", KINDS[found.kind]._TITLE), ("unreadable", found.reason)]
    one_way = "backward" if found.backwards else "forward"
    return [
        ("format", found.format),
        ("depth", found.depth),
        ("units", _sizes(found.units)),
        *[("projection", _sizes(found._widths))] * found._has("projection"),
        ("layers", len(found.layers)),
        ("directions", "forward and backward" if found.bidirectional else one_way),
        ("variant", ", ".join(_variant(found))),
        ("dtype", found.layers[0][0].input_kernel.dtype),
        *(("note", note) for note in found.notes),
    ]


def _sizes(sizes: tuple[int, ...]) -> str:
    return ", ".join(map(str, sizes if len(set(sizes)) > 1 else sizes[:1]))


def _variant(weights: Weights) -> Iterator[str]:
    if weights.kind == "gru":
        yield "reset after" if weights.reset_after else "reset before"
    else:
        yield weights._TITLE
    yield from map(str, weights.activations)
    if weights._has("peepholes"):
        yield "peepholes"
    for setting in ("clip", "cell_clip", "projection_clip", "forget_bias"):
        if getattr(weights, setting):
            yield f"{setting.replace('_', ' ')} {getattr(weights, setting):g}"
