"""What the stand-ins for TensorFlow 1's layers need of the program around them."""

from __future__ import annotations

from .. import compat


def require_sessions(owner: object) -> None:
    """Refuse eager code, where `get_variable` forgets its variables and no collection is kept."""
    if not compat.runs_in_sessions():
        raise RuntimeError(
            f"{type(owner).__name__} needs TensorFlow 1's graphs and sessions, but eager execution "
            "is on. Call tf.compat.v1.disable_v2_behavior() at the start of the program."
        )
