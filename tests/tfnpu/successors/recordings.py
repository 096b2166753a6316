"""What TensorFlow 1.15 gave for the cases, as tests/data/contrib/make.py stores it."""

from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[2] / "data" / "contrib"


def flattened(observed):
    """`observed` in a few arrays, since an archive spends 200 bytes on each."""
    arrays = [*observed["results"], *observed["gradients"]]
    return {
        "variables": np.array(observed["variables"], bytes),
        "starts": np.float32(observed["starts"]),
        "shapes": np.array([str(np.shape(array)) for array in arrays], bytes),
        "values": np.concatenate([np.ravel(array) for array in arrays]).astype(np.float32),
    }


def load(case):
    with np.load(FOLDER / "cases.npz") as archive:
        keys = (key.partition("/") for key in archive.files)
        return {part: archive[f"{name}/{part}"] for name, _, part in keys if name == case}
