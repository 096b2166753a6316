"""The optional C kernel, which setup.cfg cannot describe."""

from glob import glob

from setuptools import Extension, setup

KERNEL = Extension(
    "tfnpu._src.engines.native.libkernel",
    sorted(glob("tfnpu/_src/engines/native/kernel/*.c")),
    depends=sorted(glob("tfnpu/_src/engines/native/kernel/*.h")),
    extra_compile_args=[
        "-std=gnu11",
        "-O2",
        "-g0",
        "-ffp-contract=fast",
        "-fno-math-errno",
        "-fvisibility=hidden",
    ],
    libraries=["dl", "m", "pthread"],
    optional=True,
    py_limited_api=True,  # It uses nothing of Python's, so one file serves every version.
)

setup(ext_modules=[KERNEL], options={"bdist_wheel": {"py_limited_api": "cp37"}})
