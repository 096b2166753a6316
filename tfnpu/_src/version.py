"""The version, in a module of its own so that setuptools can read it without TensorFlow."""

__version__ = "0.2.0"
