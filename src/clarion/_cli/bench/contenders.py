"""The libraries that are timed, behind one interface."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import clarion as xp
from clarion._driver.device import Device

_Function = Callable[..., Any]


class Contender(NamedTuple):
    name: str
    version: str
    upload: _Function
    prepare: Callable[[_Function], _Function]
    """Turns a workload into a function of the inputs that starts the work."""
    wait: _Function
    """Is given the last result."""
    download: _Function = np.asarray


def contenders(device: Device, note: Callable[[str], None]) -> Iterator[Contender]:
    """Clarion, NumPy, and each other peer that is installed and can use this kind of device."""
    yield _clarion()
    yield Contender("NumPy", np.__version__, np.asarray, lambda f: partial(f, np), lambda _: None)
    for name, find in (("CuPy", _cupy), ("JAX", _jax)):
        try:
            peer = find(device)
        except ModuleNotFoundError:
            continue
        except (ImportError, RuntimeError) as error:
            note(f"{name} is installed but cannot run here: {error}")
            continue
        if peer is not None:
            yield peer


def _clarion() -> Contender:
    def prepare(function: _Function) -> _Function:
        def start(a: Any, b: Any) -> Any:
            result = function(xp, a, b)
            xp.compute(result)
            return result

        return start

    return Contender("Clarion", xp.__version__, xp.asarray, prepare, lambda _: xp.synchronize())


def _cupy(device: Device) -> Contender | None:
    if device.kind != "gpu":
        return None
    import cupy

    wait = cupy.cuda.runtime.deviceSynchronize
    wait()
    return Contender(
        "CuPy",
        cupy.__version__,
        cupy.asarray,
        lambda f: partial(f, cupy),
        lambda _: wait(),
        cupy.asnumpy,
    )


def _jax(device: Device) -> Contender:
    # By default JAX takes three quarters of the card.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    upload = partial(jax.device_put, device=jax.devices(device.kind)[0])
    return Contender(
        "jax.jit",
        jax.__version__,
        upload,
        lambda f: jax.jit(partial(f, jax.numpy)),
        jax.block_until_ready,
    )
