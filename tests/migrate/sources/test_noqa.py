import pytest

from tests.migrate.checks import TF
from tfnpu_migrate.pipeline.core import migrate

CALL = "tf.nn.static_rnn(cell, steps)"


@pytest.mark.parametrize(
    "code",
    [
        f"{CALL}  # noqa: NPU001",
        f"{CALL}  # type: ignore  #NOQA:E501, npu001 - it counts its steps",
        f"print(\n    {CALL},\n)  # noqa: NPU001",
        f"print(  # noqa: NPU001\r\n    {CALL},\r\n)",
        f"# tfnpu-migrate: noqa\n{CALL}",
        f"{CALL}\n# tfnpu-migrate: noqa: NPU002, NPU001",
    ],
)
def test_silences(code):
    migration = migrate(TF + code)
    assert (migration.text, migration.findings) == (TF + code, [])


@pytest.mark.parametrize(
    "code",
    [
        f"{CALL}  # noqa",
        f"{CALL}  # noqa: NPU002, NPU0011",
        f"{CALL}, '# noqa: NPU001'",
        f"# noqa: NPU001\n{CALL}",
        f"if a:  # noqa: NPU001\n    {CALL}",
        f"# tfnpu-migrate: noqa: NPU002\n{CALL}",
    ],
)
def test_does_not_silence(code):
    assert [finding.code for finding in migrate(TF + code).findings] == ["NPU001"]
