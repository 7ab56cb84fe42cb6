"""The bundled PoCL links each kernel with the system's ``ld``, and aborts if that fails.

It asks for ``-lgcc``, ``-lgcc_s`` and ``-lc``, whose files come with a C compiler. Without one,
the scripts in ``libraries`` stand in for them, and lead to the libraries that every system has.
"""

import os
import shutil
import sys
from glob import glob
from pathlib import Path

_STAND_INS = str(Path(__file__).with_name("libraries"))


def prepare() -> str | None:
    """Make linking possible. Return the reason if that cannot be done."""
    if shutil.which("ld") is None:
        return "it needs the linker `ld`, which is not on PATH; install binutils"
    folders = [each for each in os.environ.get("LIBRARY_PATH", "").split(os.pathsep) if each]
    # Child processes inherit the variable, and a working compiler must not find the stand-ins.
    if sys.platform == "linux" and _STAND_INS not in folders and not _has_compiler():
        os.environ["LIBRARY_PATH"] = os.pathsep.join([*folders, _STAND_INS])
    return None


def _has_compiler() -> bool:
    libc = glob("/usr/lib*/libc.so") or glob("/usr/lib/*-linux-gnu/libc.so")
    return bool(shutil.which("cc") and libc and glob("/usr/lib*/gcc/*/*/libgcc.a"))
