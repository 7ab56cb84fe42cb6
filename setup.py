"""Builds the native modules. Everything else about the package is in pyproject.toml."""

import sys
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup


def extension(name: str, parts: str) -> Extension:
    return Extension(
        f"clarion._native.{name}",
        [f"src/clarion/_native/{name}.pyx"],
        depends=glob(f"src/clarion/_native/{parts}"),
        # Python's own flags ask for debug information, which doubles the time of the build.
        extra_compile_args=[] if sys.platform == "win32" else ["-g1"],
    )


modules = [extension("core", "*.pxi"), extension("drop_in", "drop_in_parts/*.pxi")]
modules = cythonize(modules, build_dir="build")
if sys.platform == "linux":
    # A layer for the OpenCL loader. Python never imports it.
    sources, flags = ["src/clarion/_sanitizer/layer/shim.c"], ["-fvisibility=hidden", "-g1"]
    modules.append(
        Extension(
            "clarion._sanitizer.layer.shim",
            sources,
            depends=glob("src/clarion/_sanitizer/layer/*.h"),
            libraries=["dl", "pthread"],
            extra_compile_args=flags,
        )
    )
setup(ext_modules=modules, options={"build_ext": {"parallel": 2}})
