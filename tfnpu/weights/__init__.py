"""Read, convert and write GRU weights."""
