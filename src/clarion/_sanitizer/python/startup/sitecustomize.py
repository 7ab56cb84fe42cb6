"""Python runs this as it starts, since ``clarion sanitize`` puts its folder on PYTHONPATH.

The checks start only if the process imports PyOpenCL or Clarion. A Python that lacks Clarion is
left to the layer, like a program in any other language.
"""

import atexit
import importlib.util
import os
import sys
from contextlib import suppress


def _start(module: object) -> None:
    # This Python may lack the sanitizer's extra, and the run may be over.
    with suppress(ModuleNotFoundError, FileNotFoundError):
        importlib.import_module("clarion._sanitizer.child").start()


def _finish() -> None:
    if "clarion._sanitizer.child" in sys.modules:
        sys.modules["clarion._sanitizer.child"].finish()


def _prepare() -> None:
    from _clarion_imports import Watcher

    # Exit handlers run in reverse, so this runs after any of the program's that launch kernels.
    atexit.register(_finish)
    watcher = Watcher()
    watcher.after_import("clarion", _start)
    watcher.after_import("pyopencl", lambda module: importlib.import_module("clarion"))


def _run_shadowed_module() -> None:
    this = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, this)


sys.path[:] = [each for each in sys.path if each != os.path.dirname(__file__)]
with suppress(ImportError):
    _prepare()
_run_shadowed_module()
