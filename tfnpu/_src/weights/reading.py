"""Read a file in any format, and pick a GRU from it."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Any, Sequence

from . import choosing
from .combining import stack
from .formats.layer_names import join_layers
from .model import GRUWeights, WeightsError
from .options import Options


def read_all(
    path: str | os.PathLike[str], *, format: str | None = None, **options: Any
) -> list[GRUWeights]:
    """Every GRU in a file. Each one's `notes` say what the file does not record.

    Args:
        path: A file, or a TensorFlow checkpoint's prefix.
        format: The format's name, where the file's name and contents do not tell it.
        **options: What the file does not record, such as `activations` or `gate_order`.

    Raises:
        WeightsError: If the file cannot be read or holds no GRU.
    """
    source, stated = Path(path), Options(**options)
    try:
        module = choosing.for_source(source, format)
        found = join_layers(module.read(source, stated))
    except WeightsError:
        raise
    except OSError as error:
        raise WeightsError(f"Cannot read {str(source)!r}: {error.strerror or error}.") from error
    except Exception as error:  # Each library fails in its own way on a damaged file.
        raise WeightsError(
            f"Cannot read {str(source)!r}, which may be cut off, damaged or in another format: "
            f"{error!r}"
        ) from error
    origin: dict[str, Any] = {"format": module.NAME, "sources": (os.path.abspath(source),)}
    return [dataclasses.replace(gru, **origin) for gru in found]


def read(
    path: str | os.PathLike[str],
    name: str | Sequence[str] | None = None,
    *,
    format: str | None = None,
    **options: Any,
) -> GRUWeights:
    """One GRU from a file. The other arguments are those of `read_all`.

    Args:
        name: Its name, or a part that no other name has; needed if the file holds several.
            A list of names stacks those GRUs, from the bottom up.

    Raises:
        WeightsError: Also if `name` does not pick one GRU, or the file contradicts `options`.
    """
    found = read_all(path, format=format, **options)
    names = [name] if name is None or isinstance(name, str) else name
    gru = stack([_select(found, each, os.fspath(path)) for each in names])
    _check_stated(gru, Options(**options))
    return gru


def _select(found: list[GRUWeights], name: str | None, path: str) -> GRUWeights:
    matches = [gru for gru in found if gru.name == name] or [
        gru for gru in found if name is None or name in gru.name
    ]
    if len(matches) == 1:
        return matches[0]
    count = f"{len(matches)} GRUs" if matches else "no GRU"
    which = "" if name is None else f" with {name!r} in the name"
    listing = "".join(f"\n  {gru.name!r}" for gru in matches or found)
    raise WeightsError(
        f"{path!r} holds {count}{which}. Pick one with --name (in Python, name=):{listing}"
    )


def _check_stated(gru: GRUWeights, stated: Options) -> None:
    """Raise if an option contradicts the file. The formats themselves ignore such an option."""
    facts = {
        "depth": gru.depth,
        "units": gru.units[0],
        "num_layers": len(gru.layers),
        "bidirectional": gru.bidirectional,
        "activations": gru.activations,
        "clip": gru.clip,
    }
    for option, fact in facts.items():
        if getattr(stated, option) not in (None, fact):
            shown = " and ".join(map(str, fact)) if isinstance(fact, tuple) else fact
            raise WeightsError(
                f"The file settles {option} for {gru.name!r} ({shown}), and you gave another "
                "value. Leave that option out."
            )
