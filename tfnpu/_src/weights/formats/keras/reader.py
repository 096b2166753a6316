"""Reads the RNNs of a model: by its config where that describes them, and else by shapes."""

from __future__ import annotations

from ...model import KINDS, Weights
from ...options import Options
from ...unreadable import Found, Unreadable, attempt
from . import cells, from_config, from_shapes
from .saved import Saved


def read_saved(saved: Saved, options: Options) -> list[Found]:
    # Each kind is read apart, so that an LSTM which cannot be read does not hide the GRUs.
    found: list[Found] = []
    for kind in KINDS:
        result = attempt(kind, "", _read_kind, saved, kind, options)
        found += [result] if isinstance(result, Unreadable) else result
    return found


def _read_kind(saved: Saved, kind: str, options: Options) -> list[Weights]:
    layouts = [(group, cells.layout_of(group.shapes)) for group in saved.groups]
    stored = [cells.load(group, *found) for group, found in layouts if found and found[0] == kind]
    if not stored:
        return []
    described, left_over = from_config.read(saved, kind, stored)
    return described + from_shapes.read(saved, left_over, options)
