"""The C code by itself: strict builds, and a sweep of sizes under the sanitizers."""

import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from tfnpu._src import compat
from tfnpu._src.engines.native import library

pytestmark = pytest.mark.skipif(not compat.KERAS_3, reason="the default stack checks the C code")

FOLDER = Path(library.__file__).with_name("kernel")
SOURCES = sorted(FOLDER.glob("*.c"))
SWEEP = [Path(__file__).with_name("sweep.c"), *(s for s in SOURCES if s.name != "ops.c")]
STRICT = ["-std=gnu11", "-ffp-contract=fast", "-Wall", "-Wextra", "-Werror"]
FOR_AARCH64 = "aarch64-linux-gnu-gcc"


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}, which .ci/run installs")


def instruction_sets_of_this_cpu():
    flags = set(Path("/proc/cpuinfo").read_text().split() if platform.machine() == "x86_64" else [])
    needs = {"avx512": {"avx512f"}, "avx2": {"avx2", "fma"}, "baseline": set()}
    return [name for name, needed in needs.items() if needed <= flags]


def swept(compiler, folder, emulator=(), arguments=()):
    """The instruction sets on which the sweep passed."""
    options = [*STRICT, "-DPRODUCTS_PER_THREAD=1000", f"-I{FOLDER}", "-pthread"]
    subprocess.run([*compiler, *options, *SWEEP, "-lm", "-o", folder / "sweep"], check=True)
    run = subprocess.run([*emulator, folder / "sweep", *arguments], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout.split()


@pytest.mark.parametrize("compiler", ["cc", FOR_AARCH64])
def test_builds_without_warnings(compiler, tmp_path):
    require(compiler)
    library = ["-O2", "-fPIC", "-shared", "-o", tmp_path / "libkernel.so"]
    build = subprocess.run([compiler, *STRICT, *library, *SOURCES], capture_output=True, text=True)
    assert (build.returncode, build.stderr) == (0, "")


def test_odd_sizes_on_each_instruction_set_under_the_sanitizers(tmp_path):
    compiler = ["cc", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    assert swept(compiler, tmp_path) == instruction_sets_of_this_cpu()


def test_odd_sizes_on_an_emulated_aarch64(tmp_path):
    require(FOR_AARCH64, "qemu-aarch64")
    compiler = [FOR_AARCH64, "-O2", "-static"]
    assert swept(compiler, tmp_path, ["qemu-aarch64"], ["--brief"]) == ["baseline"]


def test_the_best_instruction_set_is_loaded():
    assert library.LOADED.instruction_set == instruction_sets_of_this_cpu()[0]
