"""The interface of a library that is timed, and the two that are always installed."""

import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import clarion as xp
from clarion._bench.cases import Case, Function
from clarion._runtime.driver.device import Device
from clarion._runtime.runtime import runtime_of


class UnsuitableError(Exception):
    """A library does not run on this kind of device."""


class Contender:
    """The methods here suit a library that computes on NumPy's arrays before it returns."""

    name: str
    version: str
    warm_ups = 0
    """How many calls after the first it needs to reach its speed."""

    def __init__(self, device: Device) -> None:
        self.device = device

    def prepare(self, case: Case) -> Function | None:
        """A function of the inputs that starts the work, or None if it cannot express it."""
        raise NotImplementedError

    def upload(self, host: NDArray[Any]) -> Any:
        return host

    def wait(self, last_result: Any) -> None:
        pass

    def download(self, result: Any) -> NDArray[Any]:
        return np.asarray(result)

    def peak(self, function: Function, arrays: list[Any]) -> int | None:
        """The most bytes that one call holds beyond its inputs, or None if it cannot tell."""
        tracemalloc.start()
        try:
            function(*arrays)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    def release(self) -> None:
        """Give back the memory that it has cached."""


class NumPy(Contender):
    name, version = "NumPy", np.__version__

    def prepare(self, case: Case) -> Function | None:
        # It has no BLAS for float16, and a large product would take hours.
        is_half = any(each.dtype == "float16" for each in case.inputs)
        return None if is_half else case.bound(case.function, np)


class Clarion(Contender):
    name, version = "Clarion", xp.__version__
    # A long loop finds where to cut its tape in the first call.
    warm_ups = 1

    def prepare(self, case: Case) -> Function:
        function, compute = case.bound(case.function, xp), xp.compute

        def start(*arrays: Any) -> Any:
            result = function(*arrays)
            compute(result)
            return result

        return start

    def upload(self, host: NDArray[Any]) -> Any:
        return xp.asarray(host)

    def wait(self, last_result: Any) -> None:
        xp.synchronize()

    def peak(self, function: Function, arrays: list[Any]) -> int:
        pool = runtime_of(self.device).pool
        before = xp.memory.stats(device=self.device)
        # The pool's peak is that of the whole process, and also bounds its cache.
        pool._peak = before.in_use
        try:
            self.wait(function(*arrays))
            return pool._peak - before.in_use
        finally:
            pool._peak = max(pool._peak, before.peak)

    def release(self) -> None:
        # Not `trim`, which would also give up the pinned memory that uploads go through.
        runtime_of(self.device).pool._shrink_cache(0)


Maker = Callable[[Device], Contender]
