"""Rewrites a call of an unrolled RNN into a call of a loop."""
