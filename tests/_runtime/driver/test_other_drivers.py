"""What differs on drivers and systems that the suite does not run on, imitated on this one."""

import ctypes
import re
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest
from support import ROOT, finish, same, start_python, twin

import clarion as xp
from clarion._bench import checked
from clarion._runtime.driver import calls, capabilities, discovery
from clarion._runtime.driver.buffers import mechanism_for
from clarion._runtime.runtime import runtime_of

pytestmark = pytest.mark.any_schedule

CPU, GPU = cl.device_type.CPU, cl.device_type.GPU
COARSE, FINE, ATOMICS = 1, 2, 8
POCL, INTEL, RUSTICL = "Portable Computing Language", "Intel(R) OpenCL", "rusticl"
FP64, USM = "cl_khr_fp64", "cl_intel_unified_shared_memory"


class Handle:
    """The default device's ``pyopencl.Device``, with other answers."""

    def __init__(self, platform, type, extensions="", **answers):
        self.platform = SimpleNamespace(name=platform, version="", get_devices=lambda: [self])
        vars(self).update(answers, type=type, extensions=extensions)

    def __getattr__(self, name):
        return getattr(xp.get_device()._handle, name)


def ranked(monkeypatch, *handles):
    xp.get_device()
    monkeypatch.setattr(cl, "get_platforms", lambda: [each.platform for each in handles])
    return [handles.index(device._handle) for device in discovery.search().devices]


def test_cpu_drivers_are_ranked_by_float64_and_then_by_what_is_known_of_them(monkeypatch):
    worst_first = [
        Handle(RUSTICL, CPU, driver_version="25.0.7"),
        Handle("Oclgrind", CPU | GPU, FP64, driver_version="21.10"),
        Handle(POCL, CPU, FP64, driver_version="3.0"),
        Handle(INTEL, CPU, FP64, driver_version="1.0"),
    ]
    assert ranked(monkeypatch, *worst_first) == [3, 2, 1, 0]


def test_of_two_drivers_for_a_gpu_the_one_with_float64_is_first(monkeypatch):
    card = {"host_unified_memory": 0}
    worst_first = [
        Handle(POCL, CPU, FP64),
        Handle(RUSTICL, GPU, max_compute_units=60, **card),
        Handle("AMD Accelerated Parallel Processing", GPU, FP64, max_compute_units=30, **card),
    ]
    assert ranked(monkeypatch, *worst_first) == [2, 1, 0]


def test_the_float64_of_llvmpipe_is_not_used():
    """There `0.5 // 0.1` gives 5, where NumPy gives 4."""
    assert not capabilities.query(Handle(RUSTICL, CPU, FP64)).fp64
    assert capabilities.query(Handle(RUSTICL, GPU, FP64)).fp64
    assert capabilities.query(Handle(POCL, CPU, FP64)).fp64


def test_only_some_versions_of_pocl_miscompile_barriers():
    versions = ["3.0-rc2", "4.0", "5.0+debian", "6.0", "7.1"]
    handles = [Handle(POCL, CPU, driver_version=version) for version in versions]
    assert list(map(capabilities.miscompiles_barriers, handles)) == [False, True, True, True, False]
    assert not capabilities.miscompiles_barriers(Handle(POCL, GPU, driver_version="5.0"))


def test_a_kernel_with_barriers_gets_groups_of_one_on_such_a_driver(monkeypatch):
    host = np.arange(45, dtype="int32").reshape(9, 5) % 7
    monkeypatch.setattr(xp.get_device()._connect().compiler, "miscompiles_barriers", True)
    with twin(schedule="gpu") as device:
        same(xp.asarray(host).max(axis=1), host.max(axis=1))
        assert {x.max_group_size for x in runtime_of(device).kernels._kernels.values()} == {1}


@pytest.mark.parametrize("type", [CPU, GPU])
def test_memory_is_live_only_with_svm_atomics(type):
    def is_live(svm):
        return capabilities.query(Handle("any", type, svm_capabilities=svm)).live_memory

    assert is_live(COARSE | FINE | ATOMICS)
    assert not is_live(COARSE | FINE)


@pytest.mark.parametrize(
    ("platform", "type", "mechanisms"),
    [
        (INTEL, CPU, ["host USM", "shared USM"]),
        (INTEL, GPU, ["host buffer", "coarse SVM"]),
        ("Intel(R) OpenCL Graphics", GPU, ["host buffer", "coarse SVM"]),
        (POCL, CPU, ["host buffer", "coarse SVM"]),
    ],
)
def test_a_buffer_wraps_usm_only_where_that_is_known_to_work(platform, type, mechanisms):
    can = capabilities.query(Handle(platform, type, USM, svm_capabilities=COARSE))
    assert [mechanism_for(kind, can) for kind in ("host", "shared")] == mechanisms


@pytest.mark.skipif("not xp.get_device().capabilities.live_memory", reason="no reply is awaited")
def test_no_status_is_asked_for_while_a_kernel_waits_for_the_host(monkeypatch):
    """A driver may answer only when the kernel ends, and the handler needs the GIL until then."""
    source = """#include <clarion.h>
        kernel void ask(clarion_host host, global int *x) { *x = clarion_call(host, int, "f"); }"""
    asked, status = threading.Event(), cl.Event.command_execution_status

    def handler():
        asked.clear()
        return 1 + asked.wait(0.1)

    watched = property(lambda event: asked.set() or status.fget(event))
    monkeypatch.setattr(cl.Event, "command_execution_status", watched)
    xp.Program(source, handlers={"f": handler}).ask(1, 1, x := xp.zeros(1, "int32"))
    same(x, [1])


def test_a_wait_never_polls_llvmpipe(monkeypatch):
    with twin(), monkeypatch.context() as patch:
        patch.setattr(cl.Platform, "name", RUSTICL)
        patch.setattr(cl.Device, "type", CPU)
        queue = xp.Stream()._tape.queue
    event = cl.UserEvent(xp.get_device().context)
    timer = threading.Timer(0.05, event.set_status, [cl.command_execution_status.COMPLETE])
    with monkeypatch.context() as patch:
        patch.setattr(cl.Event, "command_execution_status", property(lambda _: pytest.fail()))
        timer.start()
        queue.wait(event)
    assert event.command_execution_status == cl.command_execution_status.COMPLETE


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_loader_is_found_as_windows_wheels_have_it(tmp_path, monkeypatch):
    """There, PyOpenCL's module gives none of its loader's symbols. Nor does NumPy's."""
    name = "clGetExtensionFunctionAddressForPlatform"
    wanted = ctypes.cast(calls._loader_function(name), ctypes.c_void_p).value
    mapped = re.findall(r"^(\w+)-(\w+) .* (/.*)$", Path("/proc/self/maps").read_text(), re.M)
    (loader,) = [path for low, high, path in mapped if int(low, 16) <= wanted < int(high, 16)]
    module, dll = tmp_path / "pyopencl/_cl.pyd", tmp_path / "pyopencl.libs/OpenCL-0123abcd.dll"
    module.parent.mkdir()
    module.symlink_to(np._core._multiarray_umath.__file__)
    monkeypatch.setattr(cl._cl, "__file__", str(module))
    with pytest.raises(xp.DriverError, match="cannot find the OpenCL loader"):
        calls._loader_function(name)
    dll.parent.mkdir()
    dll.symlink_to(loader)
    assert ctypes.cast(calls._loader_function(name), ctypes.c_void_p).value == wanted


def test_the_sanitizers_benchmark_shrinks_for_a_gpu_that_a_watchdog_would_reset():
    for seconds_at_2048, side in [(0.2, 2048), (3, 1024), (60, 256)]:
        cubic = {n: seconds_at_2048 * (n / 2048) ** 3 for n in (128, 256, 512, 1024)}
        assert checked._safe_side(2048, cubic.__getitem__) == side


@pytest.mark.long
def test_nothing_needs_what_only_linux_or_only_unix_has(tmp_path):
    program = ROOT / "tests" / "programs" / "without_unix.py"
    result = finish(start_python(program, CLARION_SPILL_DIR=tmp_path))
    assert (result.returncode, result.stderr) == (0, "")
