"""The most that a device moves and computes in a second, measured with plain kernels."""

import struct
import time
import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

from clarion._compiler.schedule.kernel import KernelSource
from clarion._compiler.templates import Templates
from clarion._runtime.driver.buffers import Buffer
from clarion._runtime.driver.device import Device
from clarion._runtime.driver.queue import Queue
from clarion._runtime.memory import control
from clarion._runtime.runtime import runtime_of

_FILE = Templates(__package__, "peaks.cl")
# Three arrays of this size are far more than any cache holds.
_ARRAY_BYTES = 256 << 20
_LEAST_ARRAY_BYTES = 1 << 16
_BATCH_SECONDS, _BATCHES = 0.02, 4
_CHAINS, _ROUNDS = 8, 2048
_GROUPS_PER_UNIT = {"cpu": 2, "gpu": 32}


class Peaks(NamedTuple):
    bytes_per_second: float
    single_flops: float
    double_flops: float
    """Zero on a device without float64."""


_measured: weakref.WeakKeyDictionary[Device, Peaks] = weakref.WeakKeyDictionary()


def peaks_of(device: Device) -> Peaks:
    """Return a device's peaks, which are measured once in a process."""
    if device not in _measured:
        double = _flops(device, "double") if device.capabilities.fp64 else 0.0
        _measured[device] = Peaks(bandwidth(device), _flops(device, "float"), double)
    return _measured[device]


def bandwidth(device: Device, array_bytes: int = _ARRAY_BYTES) -> float:
    """Measure the bytes per second of adding two arrays.

    The arrays bypass the pool, so that nothing is spilled for them, but they keep within its limit.
    """
    pool = runtime_of(device).pool
    stats = control.stats(device=device)
    spare = (stats.limit - stats.in_use - stats.cached - stats.staging) // 3
    count = max(min(array_bytes, spare, pool.max_allocation), _LEAST_ARRAY_BYTES) // 16
    launch = _launcher(device, "add_vectors", _FILE.fill("add_vectors"), [16 * count] * 3)
    return 3 * 16 * count / launch(count, count)


def _flops(device: Device, real: str) -> float:
    target, itemsize = runtime_of(device).target, 4 if real == "float" else 8
    is_cpu = device.kind == "cpu"
    width = 64 // itemsize if is_cpu else 1
    items = target.compute_units * _GROUPS_PER_UNIT["cpu" if is_cpu else "gpu"] * target.group_size
    text = _FILE.fill(
        "multiply_add",
        extension=["#pragma OPENCL EXTENSION cl_khr_fp64 : enable"] * (real == "double"),
        vector=f"{real}{width}" if is_cpu else real,
    )
    launch = _launcher(device, "multiply_add", text, [items * width * itemsize])
    return 2 * _CHAINS * _ROUNDS * items * width / launch(items, _ROUNDS)


def _launcher(
    device: Device, name: str, text: str, sizes: Sequence[int]
) -> Callable[[int, int], float]:
    """Build a kernel, and return a function that times it for a grid and an integer argument."""
    (kernel,) = device._build([KernelSource(name, text, len(sizes))])
    queue, buffers = Queue(device.context, "peaks"), [Buffer(nbytes) for nbytes in sizes]
    for buffer in buffers:
        buffer.create(device.context)
        queue.fill(buffer, struct.pack("f", 0.3))
    group = min(runtime_of(device).target.group_size, kernel.max_group_size)

    def best_seconds(items: int, number: int) -> float:
        grid = (-(-items // group) * group,), (group,), None
        arguments = [*(buffer.handle for buffer in buffers), struct.pack("q", number)]

        def batch(calls: int) -> float:
            began = time.perf_counter()
            for _ in range(calls):
                queue.launch(kernel, grid, arguments, (), buffers, [])
            queue.finish()
            return (time.perf_counter() - began) / calls

        batch(1)
        calls = max(int(_BATCH_SECONDS / batch(1)), 1)
        return min(batch(calls) for _ in range(_BATCHES))

    return best_seconds
