"""What `scripts/demo` runs: one word model, before and after `tfnpu-migrate`."""
