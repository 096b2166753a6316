"""Reading and writing RNN weights, for `tfnpu.weights`, `tfnpu inspect` and `tfnpu convert`."""
