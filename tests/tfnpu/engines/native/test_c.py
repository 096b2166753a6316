"""The C code by itself: strict builds, and a sweep of sizes and a fuzzer under the sanitizers."""

import ast
import platform
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tfnpu import npu_dynamic_rnn
from tfnpu._src import compat
from tfnpu._src.engines.native import encoding, library

from ...compiler.comparing import Cell, simple

pytestmark = pytest.mark.skipif(not compat.KERAS_3, reason="the default stack checks the C code")

HERE = Path(__file__).parent
FOLDER = Path(library.__file__).with_name("kernel")
SOURCES = sorted(FOLDER.glob("*.c"))
WITHOUT_TENSORFLOW = [source for source in SOURCES if source.name != "ops.c"]
FOR_AARCH64 = "aarch64-linux-gnu-gcc"


def flags_of_setup():
    nodes = ast.walk(ast.parse((HERE.parents[3] / "setup.py").read_text()))
    (flags,) = [node.value for node in nodes if getattr(node, "arg", "") == "extra_compile_args"]
    return ast.literal_eval(flags)


STRICT = [*flags_of_setup(), "-Wall", "-Wextra", "-Werror", "-pthread"]
# Small sizes then get threads too.
TESTING = [*STRICT, "-DPRODUCTS_PER_THREAD=1000", f"-I{FOLDER}"]
SANITIZED = ["cc", *TESTING, "-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover"]


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}, which .ci/run installs")


def output_of(*command, folder=None):
    run = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    assert (run.returncode, run.stderr) == (0, ""), run.stderr
    return run.stdout.split()


def instruction_sets_of_this_cpu():
    flags = set(Path("/proc/cpuinfo").read_text().split() if platform.machine() == "x86_64" else [])
    needs = {"avx512": {"avx512f"}, "avx2": {"avx2", "fma"}, "baseline": set()}
    return [name for name, needed in needs.items() if needed <= flags]


def portable_avx512():
    """avx512.c without its instructions, so that any CPU can test its vector and tile sizes."""
    source = (FOLDER / "avx512.c").read_text().replace("#ifdef __x86_64__", "#if 1")
    source, count = re.subn(r"__attribute__\(\(target\(.*\)\)\)", "", source)
    assert count == 1
    return source.replace("avx512", "portable")


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    """Links a test with a kernel that keeps no blocks, so that the sanitizers see their ends."""
    folder = tmp_path_factory.mktemp("sanitized")
    sources = list(WITHOUT_TENSORFLOW)
    if "avx512" not in instruction_sets_of_this_cpu():
        # dispatch.c names the real one, which would take long to build and never run.
        stub = "const Interpreter avx512_interpreter = {0};\n"
        (folder / "portable.c").write_text(portable_avx512() + stub)
        sources[sources.index(FOLDER / "avx512.c")] = folder / "portable.c"
    output_of(*SANITIZED, "-Wno-psabi", "-DMOST_KEPT_BYTES=0", "-c", *sources, folder=folder)

    def link(name, *options):
        objects = sorted(folder.glob("*.o"))
        output_of(*SANITIZED, *options, HERE / f"{name}.c", *objects, "-lm", "-o", folder / name)
        return folder / name

    return link


@pytest.mark.parametrize("compiler", ["cc", FOR_AARCH64])
def test_builds_without_warnings(compiler, tmp_path):
    require(compiler)
    assert output_of(compiler, *STRICT, "-fPIC", "-shared", "-o", tmp_path / "k.so", *SOURCES) == []


def test_odd_sizes_on_each_instruction_set_under_the_sanitizers(sanitized):
    real = instruction_sets_of_this_cpu()
    assert output_of(sanitized("sweep")) == (real if "avx512" in real else ["portable", *real])


def test_odd_sizes_on_an_emulated_aarch64(tmp_path):
    """This build keeps its blocks, so later calls get the memory of earlier ones."""
    require(FOR_AARCH64, "qemu-aarch64")
    sources = [HERE / "sweep.c", *WITHOUT_TENSORFLOW]
    output_of(FOR_AARCH64, *TESTING, "-static", *sources, "-lm", "-o", tmp_path / "sweep")
    assert output_of("qemu-aarch64", tmp_path / "sweep", "--brief") == ["baseline"]


def test_the_pool_reuses_blocks_within_its_limits(tmp_path):
    output_of(*SANITIZED, HERE / "pool.c", "-o", tmp_path / "pool")
    assert output_of(tmp_path / "pool") == ["done"]


def normalized_lstm(cell, x, state):
    gates = cell.dense("gates", tf.concat([x, state[1]], 1), 20)
    mean, variance = tf.nn.moments(gates, [1], keepdims=True)
    i, f, o, new = tf.split((gates - mean) * tf.math.rsqrt(variance + 1e-3), 4, 1)
    c = tf.clip_by_value(tf.sigmoid(f) * state[0] + tf.sigmoid(i) * tf.tanh(new), -1, 1)
    h = tf.sigmoid(o) * tf.tanh(c)
    return h, (c, h)


def two_layers(cell, x, state):
    lower = tf.nn.relu(cell.dense("lower", tf.concat([x, state[0]], 1), 17))
    upper = tf.nn.elu(cell.dense("upper", tf.concat([lower, state[1]], 1), 2))
    return (upper, lower / (1 + tf.abs(lower))), (lower, upper)


def rare_functions(cell, x, h):
    h = tf.math.erf(tf.sin(cell.dense("x", x)) + tf.floor(h)) + tf.math.log(tf.nn.softplus(h))
    return tf.math.log1p(tf.sqrt(tf.exp(h)))


@pytest.fixture
def programs(monkeypatch):
    """The forward and backward words of a few cells, in turn."""
    found, encode = [], encoding.encode
    monkeypatch.setattr(encoding, "encode", lambda both: found.extend(encode(both)) or encode(both))
    for cell in (Cell(normalized_lstm, (5, 5)), Cell(two_layers, (17, 2)), simple(rare_functions)):
        npu_dynamic_rnn(cell, tf.ones([3, 2, 3]), dtype=tf.float32, engine="native")
    return found


def test_the_fuzzed_programs_have_every_op_and_kind(programs):
    kinds = {kind for words in programs for kind in words[4 : 4 + 4 * words[2] : 4]}
    ops = {encoding.OPS[op] for words in programs for op in words[4 + 4 * words[2] :: 13]}
    assert (kinds, ops) == (set(encoding._Kind), set(encoding.OPS))


def test_a_damaged_call_is_refused_or_runs_safely(sanitized, programs, tmp_path):
    path = tmp_path / "programs"
    np.concatenate([[len(words), *words] for words in programs]).astype(np.int32).tofile(path)
    counts = output_of(sanitized("fuzz", "-Wl,--wrap=posix_memalign"), path, "12000", "0")
    ran, refused, out_of_memory = map(int, counts)
    assert 0.15 < ran / (ran + refused) < 0.85
    assert out_of_memory < ran


def test_the_best_instruction_set_is_loaded():
    assert library.LOADED.instruction_set == instruction_sets_of_this_cpu()[0]
