"""What the sample programs compute on TensorFlow 1.15, for the stacks that cannot run them.

After changing a program, run `.venvs/tf115/bin/python -m tests.migrate.recording`.
"""

import numpy as np

from .execution import ROOT, evaluate

DATA = ROOT / "tests" / "data"
FILE = DATA / "programs_on_1.15.npz"
PROGRAMS = sorted([*DATA.glob("programs/*.py"), *DATA.glob("upgrade/*.py")])


def arrays(name, result):
    values = {f"{name}|{index}": value for index, value in enumerate(result.values)}
    return {**values, **{f"{name}|{key}": value for key, value in result.gradients.items()}}


def assert_agrees(name, result):
    """The same variable names, values and gradients."""
    actual = arrays(name, result)
    with np.load(FILE) as recorded:
        assert set(actual) == {key for key in recorded if key.startswith(f"{name}|")}
        for key, value in actual.items():
            assert value.shape == recorded[key].shape, key
            np.testing.assert_allclose(value, recorded[key], rtol=3e-5, atol=3e-5, err_msg=key)


if __name__ == "__main__":
    results = [arrays(program.name, evaluate(program)) for program in PROGRAMS]
    np.savez_compressed(FILE, **{key: value for each in results for key, value in each.items()})
