"""Builds the native core. Everything else about the package is in pyproject.toml."""

import sys
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

core = Extension(
    "clarion._native.core",
    ["src/clarion/_native/core.pyx"],
    depends=glob("src/clarion/_native/*.pxi"),
    # Python's own flags ask for debug information, which doubles the time of the build.
    extra_compile_args=[] if sys.platform == "win32" else ["-g1"],
)
setup(ext_modules=cythonize([core], build_dir="build"))
