"""Checks every engine on the chosen device against NumPy, in a process that may crash."""
