import pytest
import tensorflow as tf

from tfnpu._src import compat


@pytest.fixture
def own_graph():
    if compat.runs_in_sessions():
        config = tf.compat.v1.ConfigProto()
        config.graph_options.rewrite_options.disable_meta_optimizer = True  # It only costs time.
        with tf.Graph().as_default(), tf.compat.v1.Session(config=config):
            yield
    else:
        yield


@pytest.fixture
def save(tmp_path):
    """Saves a Keras model, or only its weights if the file's ending says so."""

    def save(model, ending):
        path = tmp_path / f"model{ending}"
        (model.save_weights if "weights" in ending else model.save)(str(path))
        return path

    return save
