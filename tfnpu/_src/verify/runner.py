"""The script's process starts here. Its only argument is a JSON object from `launch`.

This file is run by its path, in a Python that may have no tfnpu. It must not import TensorFlow,
since the script may first set variables such as TF_USE_LEGACY_KERAS.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import json
import os
import runpy
import sys
import types
from typing import Any

_HERE = os.path.dirname(os.path.realpath(__file__))
# Importing `tfnpu._src` would run `tfnpu/__init__.py`, so the recorder is loaded under this name.
_ALIAS = "_tfnpu_src"


def _start_recorder(settings: dict[str, Any]) -> None:
    package = sys.modules[_ALIAS] = types.ModuleType(_ALIAS)
    package.__path__ = [os.path.dirname(_HERE)]
    importlib.import_module(f"{_ALIAS}.verify.against.inside.start").record(settings)


def _run_file(file: str) -> None:
    """Unlike `runpy.run_path`, this leaves `sys.argv` alone and the module alive until the exit."""
    main = types.ModuleType("__main__")
    main.__file__ = file
    main.__loader__ = loader = importlib.machinery.SourceFileLoader("__main__", file)
    code = compile(loader.get_data(file), file, "exec", dont_inherit=True)
    sys.modules["__main__"] = main
    exec(code, vars(main))


def _main(job: dict[str, Any]) -> None:
    # Python puts this folder first, where its modules would hide those of the script.
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    if job["recorder"]:
        _start_recorder(job["recorder"])
    sys.path.insert(0, job["imports"])
    sys.argv[:] = job["argv"]
    if job["module"]:
        runpy.run_module(job["module"], run_name="__main__", alter_sys=True)
    else:
        _run_file(job["file"])


if __name__ == "__main__":
    _main(json.loads(sys.argv[1]))
