"""What `scripts/demo` runs: one sentence encoder, before and after `tfnpu-migrate`."""
