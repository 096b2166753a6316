"""Checks of plain Python arguments."""

from __future__ import annotations

import numbers
from typing import Any

import tensorflow as tf


def whole_number(name: str, value: Any, at_least: int) -> int:
    number: Any = tf.compat.dimension_value(value)
    if hasattr(number, "item"):
        number = number.item()
    is_number = isinstance(number, numbers.Real) and not isinstance(number, bool)
    if not (is_number and number % 1 == 0 and number >= at_least):
        raise ValueError(f"`{name}` must be a whole number, at least {at_least}, but is {value!r}.")
    return int(number)
