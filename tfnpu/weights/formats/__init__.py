"""The formats. Each is a module as `format.py` describes, and one line here."""

from typing import Any, Tuple

FORMATS: Tuple[Any, ...] = ()
