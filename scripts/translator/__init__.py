"""An RNN translator with attention, to train, run and build on. See docs/nmt.md."""
