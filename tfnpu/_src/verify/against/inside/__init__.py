"""The recorder, which runs inside each script's process.

That Python may have no tfnpu, and TensorFlow must not load before the script asks for it. So these
modules import neither: `patches` changes each module of TensorFlow and Keras once it has loaded.
Most of what they patch is private, since no public API sees every step, draw or variable.
"""
