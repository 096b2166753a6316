"""Checks with which a writer refuses a GRU that its format cannot hold."""

from __future__ import annotations

from ..model import GRUWeights, WeightsError


def require_forward(gru: GRUWeights, target: str) -> None:
    if gru.backwards:
        raise WeightsError(f"{gru.name!r} runs backwards, which {target} cannot. ONNX can.")


def require_one_width(gru: GRUWeights, target: str) -> None:
    if len(set(gru.units)) > 1:
        raise WeightsError(
            f"The layers of {gru.name!r} have {gru.units} units, but those of {target} are all "
            "equally wide. Keras and ONNX hold such a stack."
        )
