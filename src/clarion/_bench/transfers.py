"""``clarion bench --memory``: transfers, a streamed reduction, and the pool, beside CuPy."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import clarion as xp
from clarion._runtime.driver.buffers import Buffer
from clarion._runtime.driver.device import Device

MIN_BYTES = 1 << 20

_REPEATS = 7
_POOL_CALLS = 20_000
_POOL_BYTES = 1 << 20
_STREAMED_LIMITS = 3


@dataclass
class Figure:
    name: str
    library: str
    value: float
    """GB/s, or for the pool, microseconds."""
    is_right: bool


@dataclass
class Results:
    device: str
    nbytes: int
    figures: list[Figure] = field(default_factory=list)

    def are_right(self) -> bool:
        return all(figure.is_right for figure in self.figures)


def run(device: Device, nbytes: int, progress: Callable[[str], None]) -> Results:
    host = np.random.default_rng(0).random(nbytes // 4, np.float32)
    results = Results(repr(device), host.nbytes)
    for figures in (_clarion(host), _bare(device, host), _cupy(device, host), _streamed(host)):
        for figure in figures:
            progress(f"{figure.name}: {figure.library}")
            results.figures.append(figure)
    return results


def _seconds(action: Callable[[], Any], wait: Callable[[], Any]) -> tuple[float, Any]:
    """The median after one warm-up, and the last result. Freeing a result is not timed."""
    times = []
    for _ in range(1 + _REPEATS):
        result = None
        began = time.perf_counter()
        result = action()
        wait()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:]), result


def _rates(
    library: str, host: NDArray[Any], wait: Callable[[], Any], actions: dict[str, Callable[[], Any]]
) -> Iterator[Figure]:
    for name, action in actions.items():
        seconds, result = _seconds(action, wait)
        values = result if isinstance(result, np.ndarray) else result.get()
        yield Figure(name, library, host.nbytes / seconds / 1e9, np.array_equal(values, host))


def _transfers(
    library: str, module: Any, pinned: NDArray[Any], host: NDArray[Any], wait: Callable[[], Any]
) -> Iterator[Figure]:
    pinned[...] = host
    x = module.asarray(host)
    actions = {
        "upload, pageable": lambda: module.asarray(host),
        "download, fresh array": x.get,
        "upload, pinned": lambda: module.asarray(pinned),
    }
    yield from _rates(library, host, wait, actions)
    pinned[...] = 0
    yield from _rates(library, host, wait, {"download, pinned": lambda: x.get(out=pinned)})


def _pool(library: str, allocate: Callable[[int], Any]) -> Iterator[Figure]:
    def loop(sizes: list[int]) -> None:
        for size in sizes:
            allocate(size)

    for name, kinds in (("one size", 1), ("eight sizes in turn", 8)):
        sizes = [_POOL_BYTES >> number % kinds for number in range(_POOL_CALLS)]
        seconds, _ = _seconds(partial(loop, sizes), lambda: None)
        yield Figure(f"allocate and release, {name}: us", library, seconds / len(sizes) * 1e6, True)


def _clarion(host: NDArray[Any]) -> Iterator[Figure]:
    pinned = xp.memory.pinned_empty(host.shape, host.dtype)
    yield from _transfers("Clarion", xp, pinned, host, xp.synchronize)
    xp.memory.trim()
    yield from _pool("Clarion", xp.memory.allocate)


def _bare(device: Device, host: NDArray[Any]) -> Iterator[Figure]:
    """One blocking OpenCL copy between pinned memory and a buffer that is already there."""
    connection, buffer = device._connect(), Buffer(host.nbytes)
    buffer.create(connection.context)
    pinned = xp.memory.pinned_empty(host.shape, host.dtype)

    def copy(to_device: bool) -> NDArray[Any]:
        connection.upload.copy(buffer, 0, pinned, to_device, blocking=True)
        return pinned

    pinned[...] = host
    yield from _rates("bare copy", host, lambda: None, {"upload, pinned": lambda: copy(True)})
    pinned[...] = 0
    yield from _rates("bare copy", host, lambda: None, {"download, pinned": lambda: copy(False)})


def _cupy(device: Device, host: NDArray[Any]) -> Iterator[Figure]:
    if device.capabilities.inline_ptx:
        try:
            import cupy
            import cupyx
        except ImportError:
            return
        pinned = cupyx.empty_pinned(host.shape, host.dtype)
        yield from _transfers("CuPy", cupy, pinned, host, cupy.cuda.runtime.deviceSynchronize)
        yield from _pool("CuPy", cupy.cuda.alloc)


def _streamed(host: NDArray[Any]) -> Iterator[Figure]:
    """The sum of a pageable array of three times the limit."""
    larger, limit = np.tile(host, _STREAMED_LIMITS), xp.memory.stats().limit
    xp.memory.set_limit(host.nbytes)
    try:
        x = xp.asarray(larger, copy=False)
        seconds, total = _seconds(lambda: float(x.sum()), xp.synchronize)
    finally:
        xp.memory.set_limit(limit)
    is_right = bool(np.isclose(total, larger.sum(dtype=np.float64), rtol=1e-6, atol=0))
    yield Figure("streamed sum", "Clarion", larger.nbytes / seconds / 1e9, is_right)
