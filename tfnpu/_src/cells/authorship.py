"""Tells the user's code from that of the frameworks and of Python itself."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
from pathlib import Path

_FRAMEWORKS = {"tfnpu", "tensorflow", "tensorflow_core", "keras", "tf_keras", "numpy", "builtins"}
_FRAMEWORKS.add("_tfnpu_src")  # The name under which `verify.runner` loads this package.
_STANDARD_LIBRARY = sysconfig.get_paths()["stdlib"] + os.sep


@functools.lru_cache(maxsize=None)
def is_users(module: str | None) -> bool:
    """Whether the module of this name is neither a framework nor in the standard library."""
    if module is None or module.partition(".")[0] in (*_FRAMEWORKS, *sys.builtin_module_names):
        return False
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return not file.startswith(_STANDARD_LIBRARY) or is_installed(file)


def is_installed(file: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
