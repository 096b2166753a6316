"""Reading and writing GRU weights, for `tfnpu.weights`, `tfnpu inspect` and `tfnpu convert`."""
