"""Starting work, waiting for it, and seeing what is pending."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._numpy.ndarray import Array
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
    """Start pending work, without waiting for it.

    Reading a result does this by itself. Call it so that the device works while Python goes on.

    Parameters
    ----------
    *arrays : Array, or list or tuple of Array
        Start the work of the streams that these arrays are pending on. Without any, start all.

    Raises
    ------
    TypeError
        If an argument is not a Clarion array.

    Examples
    --------
    >>> a = xp.asarray([1, 2, 3]) * 2
    >>> xp.compute(a)
    >>> xp.explain(a)
    'nothing is pending'
    """
    if not arrays:
        for tape in _all_tapes():
            tape.flush()
    for array in arrays:
        if type(array) is Array:
            array._storage.start()
        else:
            for storage in _storages([array]):
                storage.start()


def synchronize() -> None:
    """Start the pending work of every device and stream, and wait for it to end.

    Call it before you stop a clock. Work whose result the program has dropped is not run.

    Raises
    ------
    IndexError, ValueError
        If the device found an index out of bounds or a negative power of an integer in this
        thread's work, and nothing has raised that error yet.

    Examples
    --------
    >>> import time
    >>> start = time.perf_counter()
    >>> a = xp.asarray([1, 2, 3]) * 2
    >>> xp.synchronize()
    >>> seconds = time.perf_counter() - start
    """
    host.wait_for(_all_tapes())


def explain(*arrays: Array | list[Array] | tuple[Array, ...]) -> str:
    """Describe what :func:`compute` would launch. Nothing is compiled or run.

    Parameters
    ----------
    *arrays : Array, or list or tuple of Array
        Describe the work of the streams that these arrays are pending on. Without any, all work.

    Returns
    -------
    str
        Each kernel, why it could not be fused with the one before, and its source.

    Raises
    ------
    TypeError
        If an argument is not a Clarion array.

    Examples
    --------
    >>> a = xp.asarray(np.ones(100_000, "float32"))
    >>> b = xp.sqrt(a * a + 3)
    >>> print(xp.explain(b))
    3 pending operations in 1 kernel on ...
    <BLANKLINE>
    kernel 1: ...
    """
    tapes = {storage.writer: None for storage in _storages(arrays)} if arrays else _all_tapes()
    texts = [explanations.explain(tape) for tape in tapes if tape is not None and tape.length]
    return "\n\n".join(texts) or "nothing is pending"


def asnumpy(x: Any, /) -> NDArray[Any]:
    """Convert to a NumPy array on the host.

    Parameters
    ----------
    x : Array or array_like
        A Clarion array is computed and downloaded. Anything else goes to ``numpy.asarray``.

    Returns
    -------
    numpy.ndarray
        For a Clarion array, a copy: writing to it does not change ``x``.

    Examples
    --------
    >>> xp.asnumpy(xp.asarray([1, 2, 3]) * 2)
    array([2, 4, 6])
    """
    return x.get() if isinstance(x, Array) else np.asarray(x)
