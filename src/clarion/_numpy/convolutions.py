"""Convolution and correlation of vectors, by their sums."""

from typing import Any

from clarion._core.errors import Unsupported
from clarion._numpy.arguments import promoted
from clarion._numpy.creation import as_arrays
from clarion._numpy.joining import pad
from clarion._numpy.ndarray import Array
from clarion._numpy.ranges import arange
from clarion._numpy.reductions import widened
from clarion._numpy.routines.convolutions import is_worth_a_kernel, slid
from clarion._numpy.splitting import atleast_1d, sliding_window_view


def convolve(a: Any, v: Any, mode: str = "full") -> Array:
    """Convolve two vectors. ``mode`` is ``"full"``, ``"same"`` or ``"valid"``."""
    short, long = sorted(map(atleast_1d, as_arrays(a, v)), key=len)
    if short.ndim != 1 or long.ndim != 1 or not short.size:
        raise ValueError(
            f"convolve takes two vectors with elements, not {short.shape} and {long.shape}"
        )
    reach = short.size - 1
    widths = {"full": (reach, reach), "same": (short.size // 2, reach // 2), "valid": (0, 0)}
    if mode not in widths:
        error = ValueError if isinstance(mode, str) else Unsupported
        raise error(f"mode must be 'full', 'same' or 'valid', not {mode!r}")
    dtype = promoted(long._storage.runtime, long.dtype, short.dtype)
    long, short = (widened(each.astype(dtype, copy=False)) for each in (long, short))
    count = long.size - reach + sum(widths[mode])
    if is_worth_a_kernel(short, count):
        return slid(long, short[::-1], widths[mode][0], count).astype(dtype, copy=False)
    windows = sliding_window_view(pad(long, [widths[mode]]), short.size)
    starts = arange(len(windows), device=long.device) - widths[mode][0]
    places = starts[:, None] + arange(short.size, device=long.device)
    terms: Array = windows * short[::-1]
    # The padding must not be multiplied by a NaN or an infinity.
    is_inside = (places >= 0) & (places < long.size)
    return terms.sum(-1, terms.dtype, where=is_inside).astype(dtype, copy=False)


def correlate(a: Any, v: Any, mode: str = "valid") -> Array:
    """The cross-correlation of two vectors."""
    first, second = as_arrays(a, v)
    if first.ndim != 1 or second.ndim != 1:
        raise ValueError(f"correlate takes two vectors, not {first.shape} and {second.shape}")
    if first.size < second.size:
        return correlate(second, first, mode)[::-1].conj().copy()
    return convolve(first, second[::-1].conj(), mode)
