"""Runs a program as TensorFlow ops, for the engines "fused" and "xla"."""
