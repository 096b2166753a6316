"""What `tfnpu.weights` and the commands `inspect` and `convert` are made of."""
