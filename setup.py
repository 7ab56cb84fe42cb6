"""Builds the native modules. Everything else about the package is in pyproject.toml."""

import sys
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

# Python's own flags ask for debug information, which doubles the time of the build. An operation
# makes many short calls into Python, and each is a jump shorter without the PLT. In so large a
# file, GCC also gives up on `inline`, which makes an operation a tenth slower.
INLINE = "-DCYTHON_INLINE=inline __attribute__((always_inline, unused))"
FLAGS = {"win32": [], "linux": ["-g1", "-fno-plt", INLINE]}


def extension(name: str, parts: str) -> Extension:
    return Extension(
        f"clarion._native.{name}",
        [f"src/clarion/_native/{name}.pyx"],
        depends=glob(f"src/clarion/_native/{parts}"),
        extra_compile_args=FLAGS.get(sys.platform, ["-g1"]),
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
