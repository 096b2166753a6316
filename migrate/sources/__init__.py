"""Reads scripts and notebooks as Python text. Nothing here imports libcst, which is slow."""
