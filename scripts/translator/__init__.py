"""A GRU translator with attention, to train, run and start your own work from. See docs/nmt.md."""
