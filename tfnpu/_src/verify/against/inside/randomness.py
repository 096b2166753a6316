"""Makes every run draw the same random numbers, however its graph is laid out.

- Python's and NumPy's generators get a seed, also where the script gives them none.
- A TensorFlow op's seed comes from how many draws of its kind came before it, and not from its
  place in the graph. Initializers count apart, and `variables` replaces what they give.
- Dropout and a cell's step draw once for each step when unrolled, but a loop may draw for all steps
  at once. So they get one fixed row of numbers, repeated over every other axis.
"""

from __future__ import annotations

import collections
import functools
import itertools
import random
import re
from typing import Any, Callable

import numpy as np

from ...stack import module_of
from . import patches

_SEED = 20170
# What Keras gets when it asks Python or NumPy for a seed. Its releases ask at different times,
# which would shift the numbers that the script draws afterwards.
_KERAS_SEED = 7654321
_KERAS = re.compile(r"(tf_|tensorflow(_core)?\.python\.)?keras\.")
_OPS = "tensorflow.python.ops"
_INITIALIZES = re.compile(r"(tensorflow|keras|tf_keras|tf_slim).*(init_ops|initializers)")
_RUNS_STEPS = re.compile(r"tfnpu\._src\.(engines|compiler)\.")
# Multiples of this spread evenly over [0, 1), so dropout keeps its share of even a few units.
_GOLDEN_RATIO = (5**0.5 - 1) / 2

_FIXED = (
    "dropout and other draws in a cell got the same numbers for every row and step in both runs. "
    "Their rates and places were compared, but not how they vary"
)
UNSHUFFLED = "shuffling was turned off, since each release of TensorFlow has its own order"


class Randomness:
    def __init__(self, unchecked: Callable[[str], None], shuffles: bool) -> None:
        self._unchecked, self._shuffles = unchecked, shuffles
        self._draws: collections.Counter[str] = collections.Counter()
        self._has_drawn = False

    def install(self) -> None:
        _seed_python_and_numpy()
        patches.patch("tensorflow.python.framework.random_seed", "get_seed", self._seeds)
        for module, name in (
            ("gen_random_ops", "random_uniform"),
            ("gen_random_ops", "random_standard_normal"),
            ("gen_random_ops", "truncated_normal"),
            *itertools.product(
                ["gen_stateless_random_ops_v2"],
                [
                    "stateless_random_uniform_v2",
                    "stateless_random_normal_v2",
                    "stateless_truncated_normal_v2",
                ],
            ),
        ):
            patches.patch(
                f"{_OPS}.{module}", name, functools.partial(self._draw, "uniform" in name)
            )
        patches.patch(f"{_OPS}.stateful_random_ops", "non_deterministic_ints", _fixed_ints)
        if not self._shuffles:
            patches.patch(
                "tensorflow.python.data.ops.dataset_ops", "DatasetV2.shuffle", self._unshuffled
            )

    def has_drawn_since_asked(self) -> bool:
        has_drawn, self._has_drawn = self._has_drawn, False
        return has_drawn

    def _seeds(self, original: Any, op_seed: Any) -> Any:
        stack = patches.callers()
        purpose = _purpose(stack)
        if isinstance(op_seed, (int, np.integer)) and op_seed == _KERAS_SEED:
            op_seed = None
        if op_seed is not None:
            return original(op_seed)
        if purpose == "step":
            # A draw that `_draw` cannot fix then varies between runs, and ends as unchecked.
            return None, None
        kind = purpose or stack[0].f_code.co_name
        self._draws[kind] += 1
        return _SEED + sum(kind.encode()), self._draws[kind]

    def _draw(self, is_uniform: bool, original: Any, *args: Any, **kwargs: Any) -> Any:
        drawn, purpose = original(*args, **kwargs), _purpose(patches.callers())
        self._has_drawn = self._has_drawn or purpose != "step"
        if purpose != "step":
            return drawn
        self._unchecked(_FIXED)
        # The op stays in the graph, so that tfnpu picks the engine that it would without us.
        return drawn * 0 + _fixed_row(drawn, is_uniform)

    def _unshuffled(self, original: Any, dataset: Any, *_: Any, **__: Any) -> Any:
        self._unchecked(UNSHUFFLED)
        return original(dataset, 1)


def _purpose(stack: list[Any]) -> str:
    """What the innermost frame that tells draws for: "initializer", "step", or else ""."""
    for frame in stack:
        module, function = module_of(frame), frame.f_code.co_name
        if _INITIALIZES.match(module) or function == "_init_from_args":
            return "initializer"
        if _RUNS_STEPS.match(module) or "dropout" in function:
            return "step"
        is_method = frame.f_code.co_varnames[:1] == ("self",) and function.endswith(
            ("call", "call__")
        )
        if is_method and _is_cell(frame.f_locals.get("self")):
            return "step"
    return ""


def _is_cell(value: Any) -> bool:
    return hasattr(type(value), "state_size") or "state_size" in getattr(value, "__dict__", ())


def _fixed_row(drawn: Any, is_uniform: bool) -> Any:
    tf = patches.tensorflow()
    sizes = [None] if drawn.shape.ndims is None else drawn.shape.as_list()
    if not sizes:
        units: Any = 0.0
    elif sizes[-1] is not None:
        units = np.arange(sizes[-1], dtype=np.float64)
    else:
        width = tf.concat([[1], tf.shape(drawn)], 0)[-1]
        units = tf.cast(tf.range(width), tf.float64)
    row = (0.95 + units * _GOLDEN_RATIO) % 1
    # The second has a normal draw's mean and variance.
    row = row if is_uniform else (row - 0.5) * 12**0.5
    if tf.is_tensor(row):
        return tf.cast(row, drawn.dtype)
    return tf.constant(np.asarray(row).astype(drawn.dtype.as_numpy_dtype))


def _fixed_ints(original: Any, *args: Any, **kwargs: Any) -> Any:
    return original(*args, **kwargs) * 0 + _SEED


def _seed_python_and_numpy() -> None:
    unseeded = itertools.count(_SEED)

    def seed(original: Any, a: Any = None, *args: Any, **kwargs: Any) -> Any:
        return original(_SEED if a is None else a, *args, **kwargs)

    def generator(original: Any, self: Any, x: Any = None) -> None:
        # A library's generator, such as tempfile's, has to stay unpredictable.
        caller = patches.callers()[0]
        is_users = patches.is_in_project(caller)
        original(self, next(unseeded) if x is None and is_users else x)

    def randint(original: Any, *args: Any, **kwargs: Any) -> Any:
        caller = patches.callers()[0]
        is_keras = _KERAS.match(module_of(caller)) and "preprocessing" not in module_of(caller)
        drawn_one = len(args) <= 2 and not kwargs
        is_seed = is_keras and drawn_one and np.ndim(args[-1]) == 0 and args[-1] > _KERAS_SEED
        return _KERAS_SEED if is_seed else original(*args, **kwargs)

    random.seed(_SEED)
    np.random.seed(_SEED)
    patches.patch("random", "seed", seed)
    patches.patch("random", "Random.__init__", generator)
    patches.patch("random", "randint", randint)
    patches.patch("numpy.random", "randint", randint)
    # NumPy asks this function for the seed of each generator that is given none.
    for module in ("bit_generator", "_bit_generator"):
        patches.patch(f"numpy.random.{module}", "randbits", lambda *_: next(unseeded))
