"""Arrays, spilling, the profiler and the sanitizer, without the names that Windows lacks.

macOS lacks some of the same ones.
"""

import mmap
import os
import runpy
import shutil
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

# Libraries that look at the system are loaded first, since it is still Linux to them.
import clang.cindex
import numpy as np
import pyopencl.invoker  # noqa: F401

assert clang.cindex.conf.lib and sysconfig.get_config_vars()
PROCESSES = ["fork", "register_at_fork", "getuid", "geteuid", "sched_getaffinity", "sched_yield"]
FILES = ["posix_fallocate", "posix_fadvise", "pread", "pwrite", "memfd_create"]
for name in [*PROCESSES, *FILES, "sysconf"]:
    with suppress(AttributeError):
        delattr(os, name)
for name in dir(mmap):
    if name.startswith(("MADV_", "MAP_", "PROT_")):
        delattr(mmap, name)
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd"]))
shutil.which = {"ld": shutil.which("ld")}.get
sys.platform = "win32"
os.environ.update(CLARION_MEMORY_LIMIT="16MiB", CLARION_SPILL_LIMIT="0")

import clarion as xp  # noqa: E402

runpy.run_path(str(Path(__file__).with_name("every_chapter.py")))

with xp.profile():
    arrays = [xp.asarray(np.full(1 << 20, n, "int32")) for n in range(6)]
    assert [int(each.max()) for each in arrays] == list(range(6))
assert xp.memory.stats().spilled

program = xp.Program("kernel void overrun(global int *x) { x[4] = 1; }", sanitize="all")
try:
    program.overrun(1, 1, xp.zeros(4, "int32"))
except xp.SanitizerError as error:
    assert error.findings[0].kind.startswith("out-of-bounds")
else:
    raise AssertionError("the overrun was missed")
