"""Starting work, waiting for it, and seeing what is pending."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._numpy.array import Array
from clarion._runtime import (
    exit_report,  # noqa: F401  It registers an exit handler.
    host,
)
from clarion._runtime import explain as explanations
from clarion._runtime.runtime import open_runtimes
from clarion._runtime.tape import Storage, Tape


def _storages(values: Any) -> Iterator[Storage]:
    for value in values:
        if isinstance(value, Array):
            yield value._storage
        elif isinstance(value, list | tuple):
            yield from _storages(value)
        else:
            raise TypeError(f"expected Clarion arrays, not {type(value).__name__}")


def _all_tapes() -> list[Tape]:
    return [tape for runtime in open_runtimes() for tape in runtime.tapes]


def compute(*arrays: Array | list[Array] | tuple[Array, ...]) -> None:
    """Start the pending work of these arrays' streams, or of all streams. Do not wait."""
    if not arrays:
        for tape in _all_tapes():
            tape.flush()
    for array in arrays:
        if type(array) is Array:
            host.start(array._storage)
        else:
            for storage in _storages([array]):
                host.start(storage)


def synchronize() -> None:
    """Start all pending work that has a live result, on every device, and wait for it."""
    host.wait_for(_all_tapes())


def explain(*arrays: Array | list[Array] | tuple[Array, ...]) -> str:
    """Describe what :func:`compute` would launch: the kernels, why each was cut, their source.

    Nothing is compiled or run.
    """
    tapes = {storage.writer: None for storage in _storages(arrays)} if arrays else _all_tapes()
    texts = [explanations.explain(tape) for tape in tapes if tape is not None and tape.length]
    return "\n\n".join(texts) or "nothing is pending"


def asnumpy(x: Any, /) -> NDArray[Any]:
    """A NumPy array of ``x``: a copy of a Clarion array, or ``numpy.asarray`` of anything else."""
    return x.get() if isinstance(x, Array) else np.asarray(x)
