"""The translator is tested on the stacks that have its libraries: Keras 3 and TensorFlow 2.6."""

import importlib.util

import pytest

if importlib.util.find_spec("sacrebleu") is None:
    collect_ignore_glob = ["*"]
else:
    from .runs import TOY_DATA, brief, nmt


@pytest.fixture(scope="package")
def trained(tmp_path_factory):
    run = tmp_path_factory.mktemp("toy")
    assert nmt("train", run) == 0
    return run


@pytest.fixture(scope="package")
def corpus(tmp_path_factory):
    """A tenth of the task, for tests that only compare runs."""
    folder = tmp_path_factory.mktemp("corpus")
    for file in TOY_DATA.iterdir():
        lines = file.read_bytes().splitlines(keepends=True)
        (folder / file.name).write_bytes(b"".join(lines[: len(lines) // 10]))
    return folder


@pytest.fixture(scope="package")
def plain(tmp_path_factory, corpus):
    run = tmp_path_factory.mktemp("plain")
    assert nmt("train", run, *brief(corpus)) == 0
    return run
