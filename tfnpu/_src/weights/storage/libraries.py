"""The optional libraries, which are imported only when a format needs one."""

from __future__ import annotations

import importlib
from types import ModuleType

from ..model import WeightsError


def require(library: str, extra: str) -> ModuleType:
    """Import a format's own library, or say how to install it."""
    try:
        return importlib.import_module(library)
    except ImportError as error:
        package = library.partition(".")[0]
        raise WeightsError(
            f"This format needs {package} ({error}). Install it with: pip install {package}, "
            f'or in the tfnpu checkout: pip install ".[{extra}]"'
        ) from error
