import random
import shutil
import subprocess

import pytest

from tfnpu_migrate.base.findings import Edit, apply_edits
from tfnpu_migrate.cli.diff import unified_diff
from tfnpu_migrate.pipeline.outcome import Change
from tfnpu_migrate.sources.encoding import Source


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_applies_the_diffs_of_random_edits(tmp_path):
    generator = random.Random(0)

    def text(longest):
        return "".join(
            generator.choices(["a", "é", "\n", "\n", "\r\n"], k=generator.randint(1, longest))
        )

    patch, expected = b"", {}
    for number in range(200):
        before = text(80)
        cuts = sorted(generator.choices(range(len(before) + 1), k=6))
        edits = [Edit(a, min(b, a + 4), text(4)[1:]) for a, b in zip(cuts[::2], cuts[1::2])]
        after = apply_edits(before, edits).encode()
        if after != before.encode():
            name = f'{number} "é\n.py' if number % 2 else f"{number}.py"
            (tmp_path / name).write_bytes(before.encode())
            patch += unified_diff(name, Change(Source.decode(before.encode()), after, edits, []))
            expected[name] = after

    subprocess.run(["git", "apply", "-p0"], input=patch, cwd=tmp_path, check=True)
    assert {name: (tmp_path / name).read_bytes() for name in expected} == expected
