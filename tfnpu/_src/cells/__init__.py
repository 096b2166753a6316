"""Our GRU cells, their equations, and how any cell is called."""
