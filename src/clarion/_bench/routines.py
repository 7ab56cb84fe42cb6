"""The cases that are library calls: scans, products, sorts, transforms and factors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._bench.cases import Case, Input, centred

_SAMPLE_STRIDE, _VALUES_PER_BIN = 61, 16
# A product in TF32 is ten times further out.
_LONG_SUM_TOLERANCES = {"float32": 1e-4, "float64": 1e-11}


def cumsum(xp: Any, a: Any) -> Any:
    return xp.cumsum(a)


def select(xp: Any, a: Any) -> Any:
    return a[a > 0.5]


def histogram(xp: Any, a: Any) -> Any:
    return xp.histogram(a, bins=256, range=(0.0, 1.0))[0]


def weighted_bins(xp: Any, numbers: Any, weights: Any) -> Any:
    return xp.bincount(numbers, weights)


def sort(xp: Any, a: Any) -> Any:
    return xp.sort(a)


def argsort(xp: Any, a: Any) -> Any:
    return xp.argsort(a)


def matmul(xp: Any, a: Any, b: Any) -> Any:
    return a @ b


def dense_layer(xp: Any, a: Any, b: Any, bias: Any) -> Any:
    return xp.maximum(a @ b + bias, 0)


def fft(xp: Any, a: Any) -> Any:
    return xp.fft.fft(a)


def fft2(xp: Any, a: Any) -> Any:
    return xp.fft.fft2(a)


def cholesky(xp: Any, a: Any) -> Any:
    return xp.linalg.cholesky(a)


def solve(xp: Any, a: Any, b: Any) -> Any:
    return xp.linalg.solve(a, b)


def _bin_numbers(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(values * (values.size // _VALUES_PER_BIN), np.int64)


def _whole(values: NDArray[Any]) -> NDArray[Any]:
    """From -2 to 2, so that every order of summing gives the same result."""
    values *= 4
    values -= 2
    np.rint(values, out=values)
    return values


def _positive_definite(values: NDArray[Any]) -> NDArray[Any]:
    matrix: NDArray[Any] = centred(values) + values.T
    matrix[np.diag_indices_from(matrix)] += 2 * len(matrix) ** 0.5
    return matrix


def _needing_pivots(values: NDArray[Any]) -> NDArray[Any]:
    centred(values)[np.diag_indices_from(values)] += len(values) ** 0.5
    return np.random.default_rng(0).permutation(values)


def _keys_in_order(order: NDArray[Any], keys: NDArray[Any]) -> tuple[Any, ...]:
    """Equal keys may come in any order."""
    return keys[order[::_SAMPLE_STRIDE]], order.sum(dtype=np.int64)


def _signed(dtype: str, *shapes: tuple[int, ...]) -> tuple[Input, ...]:
    return tuple(Input(shape, dtype, seed, centred) for seed, shape in enumerate(shapes))


def _over_keys(count: int) -> Iterator[Case]:
    keys = Input((count,))
    whole, nbytes = keys._replace(form=_whole), keys.nbytes
    yield Case("cumsum", cumsum, (whole,), bytes_moved=2 * nbytes, tolerance=0)
    yield Case("boolean selection", select, (keys,), bytes_moved=3 * nbytes // 2, tolerance=0)
    yield Case("histogram", histogram, (keys,), bytes_moved=nbytes, tolerance=0)
    numbers = Input((max(count // 8, 1),), "float64", form=_bin_numbers)
    weighted = (numbers, numbers._replace(seed=1, form=_whole))
    yield Case("bincount with weights", weighted_bins, weighted, tolerance=0)
    yield Case("sort", sort, (keys,), tolerance=0)
    yield Case("argsort", argsort, (keys,), tolerance=0, observe=_keys_in_order)


def _product(name: str, dtype: str, *shapes: tuple[int, ...]) -> Case:
    return Case(name, matmul, _signed(dtype, *shapes), tolerance=_LONG_SUM_TOLERANCES[dtype])


def _products(size: int) -> Iterator[Case]:
    side, long, depth = size // 2, 2 * size, max(size * size // 256, 1)
    square, small, stack = (side, side), (min(256, size),) * 2, (size // 4, 64, 64)
    yield _product("matmul, float32", "float32", square, square)
    layer = _product("matmul with epilogue", "float32", square, square, (side,))
    yield layer._replace(function=dense_layer)
    yield _product("matmul, float64", "float64", square, square)
    one = _product("matrix-vector", "float32", (long, long), (long,))
    yield (one := one._replace(bytes_moved=one.inputs[0].nbytes))
    yield one._replace(name="vector-matrix", inputs=one.inputs[::-1])
    yield _product("matmul, small", "float32", small, small)
    yield _product("matmul, thin", "float32", (size, size), (size, 16))
    yield _product("matmul, thin and deep", "float32", (32, depth), (depth, 32))
    yield _product("matmul, batched", "float32", stack, stack)


def routines(size: int) -> Iterator[Case]:
    side = size // 2
    yield from _over_keys(size * size)
    yield from _products(size)
    yield Case("FFT, 1-D", fft, _signed("complex64", (side * side,)))
    yield Case("FFT, 2-D", fft2, _signed("complex64", (side, side)))
    for dtype, tolerance in _LONG_SUM_TOLERANCES.items():
        symmetric = Input((side, side), dtype, form=_positive_definite)
        system = (symmetric._replace(form=_needing_pivots), Input((side,), dtype, 1, centred))
        yield Case(f"Cholesky, {dtype}", cholesky, (symmetric,), tolerance=tolerance)
        yield Case(f"solve, {dtype}", solve, system, tolerance=tolerance)
