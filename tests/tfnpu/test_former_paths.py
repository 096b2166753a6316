"""A pickle names a class by its module, so the paths of tfnpu 0.1.0 must still resolve."""

import pickle

import pytest

import tfnpu
from tfnpu._src import devices


@pytest.mark.parametrize(
    ("module", "cls"),
    [
        ("tfnpu._src.cell", tfnpu.CudnnCompatibleGRUCell),
        ("tfnpu._src.layer", tfnpu.GRU),
        ("tfnpu._src.devices", devices.Placement),
        ("tfnpu._src.weights.model", tfnpu.weights.GRUWeights),
    ],
)
def test_a_pickle_finds_the_class(module, cls):
    # The opcode "c" loads a global by its module and name.
    assert pickle.loads(f"c{module}\n{cls.__name__}\n.".encode()) is cls
