"""Loads TensorFlow first, through Keras, and has no name that TensorFlow 2 lacks."""
from keras.layers.core import Dense


def make():
    return Dense(1)
