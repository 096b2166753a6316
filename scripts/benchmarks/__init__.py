"""What `scripts/benchmark` runs. docs/benchmark.md describes the method."""
