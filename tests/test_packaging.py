"""What the built wheel holds."""

import configparser
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

pytest.importorskip("setuptools", "70.1", reason="the wheel is built on the default stack")

ROOT = Path(__file__).parent.parent
INSTALLED_AS = {"tfnpu": "tfnpu", "migrate": "tfnpu_migrate"}
KERNEL = "tfnpu/_src/engines/native/libkernel.abi3.so"


def build(kind, source, **variables):
    code = f"from setuptools import build_meta; build_meta.build_{kind}('dist')"
    environment = {**os.environ, **variables}
    subprocess.run([sys.executable, "-c", code], cwd=source, env=environment, check=True)
    (path,) = source.glob("dist/*")
    return path


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    # A copy, because a build leaves files behind and ships those of earlier builds.
    source = tmp_path_factory.mktemp("sdist") / "source"
    built = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "*.so")
    return build("sdist", shutil.copytree(ROOT, source, ignore=built))


def wheel_from(sdist, folder, **variables):
    shutil.unpack_archive(sdist, folder)
    (source,) = folder.iterdir()
    return zipfile.ZipFile(build("wheel", source, **variables))


@pytest.fixture(scope="module")
def wheel(sdist, tmp_path_factory):
    with wheel_from(sdist, tmp_path_factory.mktemp("wheel")) as archive:
        yield archive


def test_holds_every_module_of_both_packages_and_nothing_else(wheel):
    expected = {
        f"{package}/{path.relative_to(ROOT / folder).as_posix()}"
        for folder, package in INSTALLED_AS.items()
        for path in [*(ROOT / folder).rglob("*.py"), ROOT / folder / "py.typed"]
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == {
        *expected,
        KERNEL,
        "tfnpu_migrate/base/api_names.txt",
    }


def test_without_a_compiler_only_the_kernel_is_missing(sdist, wheel, tmp_path):
    with wheel_from(sdist, tmp_path, CC=str(tmp_path / "no-compiler")) as plain:
        assert set(wheel.namelist()) ^ set(plain.namelist()) == {KERNEL}


def test_declares_both_commands(wheel):
    entry_points = configparser.ConfigParser()
    entry_points.read_string(read_metadata(wheel, "entry_points.txt"))
    assert dict(entry_points["console_scripts"]) == {
        "tfnpu": "tfnpu._src.commands.cli:main",
        "tfnpu-migrate": "tfnpu_migrate.__main__:main",
    }


@pytest.mark.parametrize(("python", "brings_tensorflow"), [("3.7", False), ("3.11", True)])
def test_leaves_the_tensorflow_of_an_old_python_alone(wheel, python, brings_tensorflow):
    requirements = [
        Requirement(line.partition(":")[2])
        for line in read_metadata(wheel, "METADATA").splitlines()
        if line.startswith("Requires-Dist:")
    ]
    target = {"python_version": python, "extra": ""}
    names = {r.name for r in requirements if r.marker is None or r.marker.evaluate(target)}
    assert bool(names & {"tensorflow", "keras"}) == brings_tensorflow


def read_metadata(wheel, name):
    (path,) = [path for path in wheel.namelist() if path.endswith(f".dist-info/{name}")]
    return wheel.read(path).decode()
