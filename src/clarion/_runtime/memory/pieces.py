"""Cutting a host array into pieces, and working through them on several threads."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._runtime.driver.buffers import Bytes

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

THREADS = min(_CORES, 12)
"""The threads of one copy. One core copies at about a sixth of the speed of a PCIe 5 link."""

PIECE_BYTES = 8 << 20
"""Each piece costs about 0.1 ms that threads cannot share, so copying it must take longer."""

_workers = ThreadPoolExecutor(THREADS, "clarion-copy")


def pieces(array: NDArray[Any], most: int, first: int = 0) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yield views of at most ``most`` elements, each with the flat index of its first element."""
    if array.flags.c_contiguous:
        array = array.reshape(-1)
    inner = array.size // len(array)
    if inner > most:
        for number, part in enumerate(array):
            yield from pieces(part, most, first + number * inner)
    else:
        for start in range(0, len(array), most // inner):
            yield first + start * inner, array[start : start + most // inner]


def shaped_like(memory: Bytes, piece: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.ndarray(piece.shape, dtype, memory)


def for_each_piece(
    array: NDArray[Any], most: int, work: Callable[[int, NDArray[Any]], object], threads: int
) -> None:
    """Call ``work`` on each piece, on several threads. All have stopped when this ends."""
    todo = list(pieces(array, most))
    remaining = iter(todo)

    def drain() -> None:
        try:
            for first, piece in remaining:
                work(first, piece)
        finally:
            todo.clear()

    helpers = []
    try:
        # None can be started while the interpreter exits.
        with suppress(RuntimeError):
            for _ in range(min(threads, len(todo)) - 1):
                helpers.append(_workers.submit(drain))
        drain()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()


def copy_on_host(host: NDArray[Any], dtype: np.dtype[Any], dense: Bytes, to_dense: bool) -> None:
    """Copy between any array and bytes that hold its elements as ``dtype``, in C order."""

    def work(first: int, piece: NDArray[Any]) -> None:
        other = shaped_like(dense[first * dtype.itemsize :], piece, dtype)
        np.copyto(*((other, piece) if to_dense else (piece, other)), casting="unsafe")

    for_each_piece(host, PIECE_BYTES // dtype.itemsize, work, THREADS)
