"""What the `--tf2` rules know: which files are TensorFlow 1 code, and how each must change.

These rules read nearly every file of a project, and only ask what its names stand for. So they use
Python's own `ast`, which is many times faster than libcst.
"""
