"""Arrays whose elements follow from their positions. They are computed where they are used."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarion._core.dtypes import FLOAT16, FLOAT32, INT64
from clarion._core.errors import Unsupported
from clarion._numpy.arguments import as_order, promoted
from clarion._numpy.creation import DeviceLike, asarray, chosen_dtype
from clarion._numpy.elementwise import floor, where
from clarion._numpy.manipulation import broadcast_to
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import positions_on
from clarion._runtime.runtime import runtime_of
from clarion._runtime.tape import Runtime


def _number(value: Any, name: str) -> Any:
    """Convert to a Python or NumPy scalar. Its type is kept, since NumPy's ranges compute in it."""
    if isinstance(value, int | float | complex):
        return value
    number = np.asarray(value)
    if number.ndim or number.dtype.kind not in "biufc":
        raise Unsupported(f"{name} must be one number, not {value!r}")
    return number[()]


def _length(start: Any, stop: Any, step: Any, is_complex: bool) -> int:
    span = stop - start
    steps = span / step
    parts = (
        [steps.real, steps.imag] if is_complex and isinstance(steps, complex) else [float(steps)]
    )
    if not all(abs(part) <= 2**63 for part in parts):
        raise ValueError(f"arange cannot compute the length from {start} to {stop} by {step}")
    if parts == [0] and span:
        # The quotient underflowed, and only its sign is left.
        return int(math.copysign(1, parts[0]) > 0)
    return max(min(map(math.ceil, parts)), 0)


def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """The numbers from ``start`` up to but excluding ``stop``, ``step`` apart.

    One argument alone is ``stop``, and the numbers then start at 0.
    """
    runtime = runtime_of(device)
    start, stop = (0, start) if stop is None else (start, stop)
    start, step = 0 if start is None else start, 1 if step is None else step
    bounds = start, stop, step = (
        _number(start, "start"),
        _number(stop, "stop"),
        _number(step, "step"),
    )
    # The dtype that NumPy would have. A device without float64 narrows it at the end.
    wanted = np.result_type(INT64, *map(np.asarray, bounds)) if dtype is None else np.dtype(dtype)
    target = chosen_dtype(runtime, dtype, wanted)
    try:
        count = _length(start, stop, step, wanted.kind == "c")
        leading = [start, start + step][:count] if count else []
    except OverflowError as error:
        raise ValueError(f"arange cannot count from {start!r} to {stop!r}: {error}") from None
    if target.kind == "b" and count > 2:
        raise TypeError(f"a range of booleans has at most 2 elements, not {count}")
    positions = positions_on(runtime, count)
    if not count or (start == 0 and step == 1 and math.copysign(1, start.real) > 0):
        return positions.astype(target, copy=False)
    # As in NumPy, the step is the difference of the first two elements in the dtype.
    leading = [x.item() if isinstance(x, np.generic) else x for x in leading]
    working = FLOAT32 if target is FLOAT16 else target
    with np.errstate(all="ignore"):
        ends = np.array(leading, wanted).astype(FLOAT32 if target is FLOAT16 else wanted)
        first, second = ends[[0, -1]].astype(working)
        step = np.diff(ends[[0, -1]]).astype(working)[0]
        is_first_exact = (step * working.type(0) + first).tobytes() == first.tobytes()
    result: Array = positions.astype(working) * step + first
    if target.kind in "fcb":
        result = where(positions == 1, second, result)
    if not is_first_exact:
        result = where(positions == 0, first, result)
    return result.astype(target, copy=False)


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Any:
    """``num`` evenly spaced numbers from ``start`` to ``stop``, and with ``retstep`` the step."""
    runtime = runtime_of(device)
    if (num := operator.index(num)) < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    start, stop = _number(start, "start"), _number(stop, "stop")
    working = promoted(runtime, start, stop, 1.0)
    start, stop = working.type(start), working.type(stop)
    intervals = num - 1 if endpoint else num
    step = (stop - start) / intervals if intervals > 0 else math.nan
    positions = positions_on(runtime, num)
    counts = positions.astype(working)
    # A step that underflows to zero is applied in two parts.
    offsets = (
        counts * step if intervals > 0 and step else counts / max(intervals, 1) * (stop - start)
    )
    result = offsets + start
    if endpoint and num > 1:
        result = where(positions == num - 1, stop, result)
    target = chosen_dtype(runtime, dtype, working)
    result = (floor(result) if target.kind in "iu" else result).astype(target, copy=False)
    return (result, step) if retstep else result


def _diagonals(runtime: Runtime, rows: int, columns: int) -> Array:
    """For each element of a matrix, how far it lies above the main diagonal."""
    return positions_on(runtime, columns) - positions_on(runtime, rows)[:, None]


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
) -> Array:
    """An ``N`` by ``M`` matrix with ones on diagonal ``k`` and zeros elsewhere."""
    runtime = runtime_of(device)
    is_one = _diagonals(runtime, N, N if M is None else M) == operator.index(k)
    return is_one.astype(chosen_dtype(runtime, dtype), as_order(order or "C", "CF"))


def identity(n: int, dtype: DTypeLike | None = None) -> Array:
    """The ``n`` by ``n`` identity matrix."""
    return eye(n, dtype=dtype)


def as_whole(number: Any) -> int:
    """Convert a triangle's size or offset to an int. A float is left to NumPy's own rules."""
    try:
        return operator.index(number)
    except TypeError:
        raise Unsupported(f"a triangle takes integers on the device, not {number!r}") from None


def _triangle(x: Any, k: int, is_lower: bool) -> Array:
    x, k = asarray(x), as_whole(k)
    if x.ndim == 0:
        raise TypeError("a triangle needs an array with at least one axis")
    diagonals = _diagonals(x._storage.runtime, x.shape[max(x.ndim - 2, 0)], x.shape[-1])
    zero = x.dtype.type(0)
    return where(diagonals <= k if is_lower else diagonals >= k, x, zero)


def tril(x: Any, /, k: int = 0) -> Array:
    """A copy with zeros above diagonal ``k`` of the last two axes."""
    return _triangle(x, k, is_lower=True)


def triu(x: Any, /, k: int = 0) -> Array:
    """A copy with zeros below diagonal ``k`` of the last two axes."""
    return _triangle(x, k, is_lower=False)


def meshgrid(
    *arrays: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    """Coordinate arrays over the grid of these vectors. ``"xy"`` swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids = [
        asarray(vector).reshape([-1 if each == axis else 1 for each in range(len(axes))])
        for vector, axis in zip(arrays, axes)
    ]
    if not sparse:
        shape = tuple(grids[axis].size for axis in axes)
        grids = [broadcast_to(grid, shape) for grid in grids]
    return tuple(grid.copy() if copy else grid for grid in grids)
