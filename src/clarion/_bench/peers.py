"""The other libraries, each imported only when it is asked for."""

import os
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

from numpy.typing import NDArray

from clarion._bench import numerics, peer_cases, routines, scientific, simulations, workloads
from clarion._bench.cases import Case, Function
from clarion._bench.contenders import Contender, Maker, NumPy, UnsuitableError
from clarion._runtime.driver.device import Device


class CuPy(Contender):
    name = "CuPy"

    def __init__(self, device: Device) -> None:
        if not device.capabilities.inline_ptx:
            raise UnsuitableError
        os.environ["CUPY_TF32"] = "0"
        import cupy

        self._cupy, self.version = cupy, cupy.__version__
        self._pool = cupy.get_default_memory_pool()
        self._synchronize = cupy.cuda.runtime.deviceSynchronize
        self._synchronize()

    def prepare(self, case: Case) -> Function | None:
        if case.function is numerics.pcg64_normals:
            return None
        return case.bound(case.function, self._cupy)

    def upload(self, host: NDArray[Any]) -> Any:
        # `asarray` would first pin as much host memory, which takes longer than the copy.
        array = self._cupy.empty(host.shape, host.dtype)
        array.set(host)
        return array

    def wait(self, last_result: Any) -> None:
        self._synchronize()

    def download(self, result: Any) -> Any:
        return self._cupy.asnumpy(result)

    def peak(self, function: Function, arrays: list[Any]) -> int:
        """As for Clarion: blocks in use, at their rounded sizes, and not those that are cached."""
        before = most = int(self._pool.used_bytes())

        def allocate(nbytes: int) -> Any:
            nonlocal most
            pointer = self._pool.malloc(nbytes)
            most = max(most, self._pool.used_bytes())
            return pointer

        with self._cupy.cuda.using_allocator(allocate):
            self.wait(function(*arrays))
        return most - before

    def release(self) -> None:
        self._pool.free_all_blocks()


class Jax(Contender):
    name = "JAX"

    def __init__(self, device: Device) -> None:
        # By default JAX takes three quarters of the card.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import jax

        self._jax, self.version = jax, jax.__version__
        self._device = jax.devices(device.kind)[0]
        jax.config.update("jax_default_matmul_precision", "highest")

    def prepare(self, case: Case) -> Function | None:
        function = case.function
        # It cannot write into a slice, and has no views.
        with_views = (workloads.elimination, workloads.slices, workloads.slices_of_two_axes)
        # Nor can it branch or read under `jit`.
        in_steps = (workloads.windows, workloads.scalar_read, workloads.random_steps)
        unwritten = (*with_views, *in_steps, *numerics.DRAWS, numerics.add_at)
        if function in unwritten or function.__module__ in (
            simulations.__name__,
            scientific.__name__,
        ):
            return None
        self._jax.config.update("jax_enable_x64", case.dtype == "float64")
        bound = case.bound(function, self._jax.numpy)
        # Under `jit` no shape may depend on the data.
        is_sized_by_data = function in (routines.select, routines.weighted_bins)
        return bound if is_sized_by_data else self._jax.jit(bound)

    def upload(self, host: NDArray[Any]) -> Any:
        return self._jax.block_until_ready(self._jax.device_put(host, self._device))

    def wait(self, last_result: Any) -> None:
        self._jax.block_until_ready(last_result)

    def peak(self, function: Any, arrays: list[Any]) -> int | None:
        """What its compiler has set aside."""
        if not hasattr(function, "lower"):
            return None
        plan = function.lower(*arrays).compile().memory_analysis()
        return None if plan is None else int(plan.temp_size_in_bytes + plan.output_size_in_bytes)


class Numexpr(Contender):
    name = "numexpr"

    def __init__(self, device: Device) -> None:
        if device.kind != "cpu":
            raise UnsuitableError
        import numexpr

        self._evaluate, self.version = numexpr.evaluate, numexpr.__version__

    def prepare(self, case: Case) -> Function | None:
        wording = peer_cases.NUMEXPR.get(case.function)
        return wording and case.bound(wording, self._evaluate)


class PyOpenCL(Contender):
    name = "pyopencl"

    def __init__(self, device: Device) -> None:
        import pyopencl as cl
        from pyopencl import array, clmath, tools

        self._array, self.version = array, cl.VERSION_TEXT
        self._queue = cl.CommandQueue(device.context)
        self._pool = tools.MemoryPool(tools.ImmediateAllocator(self._queue))
        self._names = SimpleNamespace(**vars(array) | {"sqrt": clmath.sqrt, "exp": clmath.exp})

    def prepare(self, case: Case) -> Function | None:
        wording = peer_cases.PYOPENCL.get(case.function)
        # It computes on contiguous arrays only.
        return None if wording is None or case.view else case.bound(wording, self._names)

    def upload(self, host: NDArray[Any]) -> Any:
        return self._array.to_device(self._queue, host, allocator=self._pool)

    def wait(self, last_result: Any) -> None:
        self._queue.finish()

    def download(self, result: Any) -> Any:
        return result.get()

    def peak(self, function: Function, arrays: list[Any]) -> None:
        return None

    def release(self) -> None:
        self._pool.free_held()


class Tinygrad(Contender):
    name = "tinygrad"
    # Its JIT records the second call.
    warm_ups = 2

    def __init__(self, device: Device) -> None:
        from importlib import metadata

        import tinygrad

        self._tinygrad, self.version = tinygrad, metadata.version("tinygrad")
        self._backend = tinygrad.Device["CL"]
        if (found := self._backend.device_name.strip()) != device.name:
            raise RuntimeError(f"its OpenCL device is {found}")

    def prepare(self, case: Case) -> Function | None:
        if (wording := peer_cases.TINYGRAD.get(case.function)) is None:
            return None
        bound = case.bound(wording, self._tinygrad.Tensor)
        jitted: Function = self._tinygrad.TinyJit(lambda *x: bound(*x).contiguous().realize())
        return jitted

    def upload(self, host: NDArray[Any]) -> Any:
        return self._tinygrad.Tensor(host, device="CL").realize()

    def wait(self, last_result: Any) -> None:
        self._backend.synchronize()

    def download(self, result: Any) -> Any:
        return result.numpy()

    def peak(self, function: Function, arrays: list[Any]) -> None:
        return None

    def release(self) -> None:
        self._backend.allocator.free_cache()


PEERS: dict[str, Maker] = {
    kind.name.lower(): kind for kind in (NumPy, CuPy, Jax, Numexpr, PyOpenCL, Tinygrad)
}


def find(
    device: Device, names: Sequence[str] | None, note: Callable[[str], None]
) -> Iterator[Contender]:
    """Those that are named, or else all that are installed and suit the device."""
    # PyOpenCL's loops stride as suits a GPU: on a CPU one call of the chain can take many seconds.
    usual = [name for name in PEERS if name != "pyopencl" or device.kind != "cpu"]
    for name in usual if names is None else names:
        try:
            peer = PEERS[name](device)
        except UnsuitableError:
            if names is not None:
                note(f"{name} does not run on this device.")
        except Exception as error:
            is_absent = isinstance(error, ModuleNotFoundError) and error.name == name
            if names is not None or not is_absent:
                note(f"{name} cannot run here: {described(error)}")
        else:
            yield peer


def described(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
