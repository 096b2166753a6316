"""The translator is tested on the stacks that have its libraries: Keras 3 and TensorFlow 2.6."""

import importlib.util

if importlib.util.find_spec("sacrebleu") is None:
    collect_ignore_glob = ["*"]
