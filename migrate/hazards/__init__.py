"""Whether a loop computes what an unrolled call does."""

from typing import TYPE_CHECKING

import libcst as cst

from ..errors import Declined
from .coarse import find_hazard

if TYPE_CHECKING:
    from ..module import Module

__all__ = ["assess", "find_hazard"]


def assess(
    module: "Module", call: cst.Call, cells: list[cst.BaseExpression], inputs: cst.BaseExpression
) -> list[str]:
    """Returns what must be assumed for `call` to move. Raises Declined if it has to stay."""
    if hazard := find_hazard(module.tree, module.names, module.flow):
        raise Declined(hazard)
    return []
