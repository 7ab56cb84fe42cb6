"""Print docs/names.md: which of NumPy's and SciPy's functions run where."""

import importlib
import textwrap

import numpy as np

import clarion  # noqa: F401
from clarion._numpy.dispatch import OURS
from clarion._numpy.namespace import is_function

INTRODUCTION = f"""\
# Where each function runs

`make names` writes this page, here from NumPy {np.__version__}. A function on the host
goes through the [fallback](arrays.md#the-host-fallback), unless it neither takes nor gives an
array. So does one on the device that is given an argument that it lacks."""


def listed(names: list[str]) -> str:
    return textwrap.fill(" ".join(f"`{name}`" for name in sorted(names, key=str.lower)), 100)


def main() -> None:
    print(INTRODUCTION)
    for suffix in ("", ".linalg", ".fft", ".random"):
        module = importlib.import_module(f"numpy{suffix}")
        public = [name for name in module.__all__ if not name.startswith("_")]
        functions = {name: x for name in public if is_function(x := getattr(module, name))}
        print(f"\n## clarion{suffix}")
        for place, is_ours in (("On the device", True), ("On the host", False)):
            if names := [name for name, each in functions.items() if (each in OURS) == is_ours]:
                print(f"\n**{place}:**\n{listed(names)}")
    for suffix in ("ndimage", "signal", "sparse", "sparse.linalg", "special"):
        module = importlib.import_module(f"clarion.scipy.{suffix}")
        names = [name for name in module.__all__ if callable(getattr(module, name))]
        print(f"\n## clarion.scipy.{suffix}\n\n**On the device:**\n{listed(names)}")
    print("\nSciPy's other names run on the host.")


if __name__ == "__main__":
    main()
