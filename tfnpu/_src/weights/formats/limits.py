"""The check with which a target refuses, by name, what it cannot hold."""

from __future__ import annotations

from typing import Iterator

from ..model import Weights, WeightsError


def require_held(
    weights: Weights, target: str, *holds: str, reset_after: bool | None = None
) -> None:
    """Raise if `weights` have anything beyond a default cell that is not listed in `holds`.

    Args:
        target: What the message calls it, such as "nn.LSTM".
        holds: Any of "activations", "clip", "cell_clip", "projection_clip", "peepholes",
            "projection", "backwards" and "widths" (layers of different sizes).
        reset_after: The target's reset form for a GRU, if it has only one.
    """
    if weights.kind == "gru" and reset_after not in (None, weights.reset_after):
        own, other = ("after", "before") if weights.reset_after else ("before", "after")
        raise WeightsError(
            f"{weights.name!r} applies its reset gate {own} the state's projection, and {target} "
            f"applies it {other}. No weights turn one into the other. Keras and ONNX hold both."
        )
    refusals = [refusal for feature, refusal in _features(weights, target) if feature not in holds]
    if refusals:
        raise WeightsError(" ".join(f"{weights.name!r} {refusal}" for refusal in refusals))


def _features(weights: Weights, target: str) -> Iterator[tuple[str, str]]:
    """Each feature that `weights` use, with the words for a target that lacks it."""
    defaults = type(weights).activations
    if tuple(weights.activations) != defaults:
        used, plain = (
            " and ".join(map(str, dict.fromkeys(each))) for each in (weights.activations, defaults)
        )
        yield "activations", f"uses {used}, but {target} has only {plain}. ONNX holds them."
    for feature, what, holder in [
        ("clip", "pre-activations", "ONNX"),
        ("cell_clip", "cell state", "TensorFlow's LSTMCell"),
        ("projection_clip", "projection", "TensorFlow's LSTMCell"),
    ]:
        bound = getattr(weights, feature)
        if bound is not None:
            has = f"has its {what} clipped at {bound:g}"
            yield feature, f"{has}, but {target} has no {feature}. {holder} holds it."
    peepholes, projection = weights._has("peepholes"), weights._has("projection")
    # ONNX and PyTorch each hold only one of the two.
    third = "" if peepholes and projection else ", ONNX" if peepholes else ", PyTorch"
    holders = f"TensorFlow{third} and tfnpu.layers.from_weights"
    if peepholes:
        yield "peepholes", f"has peepholes, which {target} lacks. {holders} hold them."
    if projection:
        yield "projection", f"has a projection, which {target} lacks. {holders} hold it."
    if weights.backwards:
        yield "backwards", f"runs backwards, which {target} cannot. ONNX can."
    if len(set(zip(weights.units, weights._widths))) > 1:
        sizes = weights.units if len(set(weights.units)) > 1 else weights._widths
        has = f"has layers of {sizes} units, but those of {target} are all equally wide"
        yield "widths", f"{has}. Keras and ONNX hold such a stack."
