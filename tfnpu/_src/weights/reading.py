"""Read a file in any format, or an object in memory, and pick an RNN from it."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import Any, Sequence

from . import choosing
from .combining import stack
from .formats.layer_names import join_layers
from .model import KINDS, Weights, WeightsError
from .options import Options
from .unreadable import Found, Unreadable, readable


def read_all(path: Any, *, format: str | None = None, **options: Any) -> list[Any]:
    """The GRUs in a source or, if it has none, its LSTMs and plain RNNs.

    Each one's `notes` say what the source does not record.

    Args:
        path: A file, a TensorFlow checkpoint's prefix, a Keras layer or model, or a PyTorch module
            or state dict.
        format: The format's name, where the file's name and contents do not tell it.
        **options: What the file does not record, such as `activations` or `forget_bias`. With
            `kind`, which is "gru", "lstm", "rnn" or "all", you choose which are returned.

    Returns:
        A list of `GRUWeights`, `LSTMWeights` or `RNNWeights`.

    Raises:
        WeightsError: If the source holds none, or one of them cannot be read.
    """
    stated = Options(**options)
    return [readable(each) for each in _matching(find(path, format, stated), None, stated)]


def read(
    path: Any,
    name: str | Sequence[str] | None = None,
    *,
    format: str | None = None,
    **options: Any,
) -> Any:
    """One GRU, LSTM or plain RNN from a source. The other arguments are those of `read_all`.

    Args:
        name: Its name, or a part that no other name has; needed if the source holds several.
            A GRU that fits is preferred, unless `kind` is given. A list of names stacks those
            layers, from the bottom up.

    Raises:
        WeightsError: Also if `name` does not pick one, or the source contradicts `options`.
    """
    stated = Options(**options)
    return pick(find(path, format, stated), name, stated, label(path))


def read_aloud(source: Any, **options: Any) -> Any:
    """`read` for a public function that returns no notes. Its caller gets them as warnings."""
    weights = read(source, **options)
    for note in weights.notes:
        where = os.fspath(source) if _is_path(source) else repr(weights.name)
        warnings.warn(f"{where}: {note}", stacklevel=3)
    return weights


def label(source: Any) -> str:
    """What a message calls a source."""
    return repr(os.fspath(source)) if _is_path(source) else f"this {type(source).__name__}"


def find(source: Any, format: str | None, stated: Options) -> list[Found]:
    """All that the source holds of `stated.kind`, including what cannot be read."""
    try:
        if _is_path(source):
            module = choosing.for_source(Path(source), format)
            found, sources = module.read(Path(source), stated), [os.path.abspath(source)]
        else:
            module = choosing.for_object(source, format)
            found, sources = module.read_object(source, stated), []
    except WeightsError:
        raise
    except OSError as error:
        raise WeightsError(f"Cannot read {label(source)}: {error.strerror or error}.") from error
    except Exception as error:  # Each library fails in its own way on a damaged file.
        raise WeightsError(
            f"Cannot read {label(source)}, which may be cut off, damaged or in another format: "
            f"{error!r}"
        ) from error
    found = join_layers(found)
    wanted = [each for each in found if stated.kind in (None, "all", each.kind)]
    if not wanted:
        title = KINDS[stated.kind]._TITLE if stated.kind in KINDS else "RNN"
        raise WeightsError(f"There is no {title} in {label(source)}. It holds:{_listing(found)}")
    return [
        each._replace(format=module.NAME, sources=(*sources, *each.sources))
        if isinstance(each, Weights)
        else each
        for each in wanted
    ]


def pick(
    found: list[Found], name: str | Sequence[str] | None, stated: Options, source: str
) -> Weights:
    names = [name] if name is None or isinstance(name, str) else name
    weights = stack([_select(found, each, stated, source) for each in names])
    _check_stated(weights, stated)
    return weights


def _is_path(source: Any) -> bool:
    return isinstance(source, (str, os.PathLike))


def _matching(found: list[Found], name: str | None, stated: Options) -> list[Found]:
    """Programs written when only GRUs were read must still get theirs, so GRUs come first."""
    matches = [each for each in found if name is None or name in each.name]
    matches = matches or [each for each in found if not each.name]
    if stated.kind is None:
        matches = [each for each in matches if each.kind == "gru"] or matches
    return [each for each in matches if each.name == name] or matches


def _select(found: list[Found], name: str | None, stated: Options, source: str) -> Weights:
    matches = _matching(found, name, stated)
    if len(matches) == 1:
        return readable(matches[0])
    kinds = {each.kind for each in matches or found}
    title = KINDS[min(kinds)]._TITLE if len(kinds) == 1 else "RNN"
    count = f"{len(matches)} {title}s" if matches else f"no {title}"
    which = "" if name is None else f" with {name!r} in the name"
    flags = "--name (in Python, name=)"
    if len(kinds) > 1:
        flags = "--name or --kind (in Python, name= or kind=)"
    listing = _listing(matches or found, with_kinds=len(kinds) > 1)
    raise WeightsError(f"{source} holds {count}{which}. Pick one with {flags}:{listing}")


def _listing(found: list[Found], with_kinds: bool = True) -> str:
    lines = []
    for each in found:
        kind = f" ({KINDS[each.kind]._TITLE})" if with_kinds else ""
        reason = f", unreadable: {each.reason}" if isinstance(each, Unreadable) else ""
        lines.append(f"\n  {each.name!r}{kind}{reason}")
    return "".join(lines)


def _check_stated(weights: Weights, stated: Options) -> None:
    """Raise if an option contradicts the file. The formats themselves ignore such an option."""
    facts = {
        "depth": weights.depth,
        "units": weights.units[0],
        "num_layers": len(weights.layers),
        "bidirectional": weights.bidirectional,
        "activations": weights.activations,
        "clip": weights.clip,
        "cell_clip": weights.cell_clip,
        "projection_clip": weights.projection_clip,
        "forget_bias": weights.forget_bias,
    }
    for option, fact in facts.items():
        given = getattr(stated, option)
        if option == "activations" and given is not None:
            given = stated.activations_of(weights.kind)
        if given not in (None, fact):
            shown = " and ".join(map(str, fact)) if isinstance(fact, tuple) else fact
            raise WeightsError(
                f"The file settles {option} for {weights.name!r} ({shown}), and you gave another "
                "value. Leave that option out."
            )
