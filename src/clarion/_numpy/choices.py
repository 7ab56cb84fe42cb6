"""Choosing each element from among several arrays or functions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clarion._core.dtypes import BOOL, INT64
from clarion._core.errors import Unsupported
from clarion._core.layout import broadcast_shape
from clarion._numpy import elementwise as ew
from clarion._numpy.advanced_indexing import take_along, take_in_range
from clarion._numpy.arguments import check_out, is_weak, promoted
from clarion._numpy.copies import deliver, scalar_if_0d
from clarion._numpy.creation import as_arrays, asarray, with_common_dtype, wrapped, zeros_like
from clarion._numpy.indexing import copyto
from clarion._numpy.joining import stack
from clarion._numpy.manipulation import broadcast_to
from clarion._numpy.ndarray import Array

# With up to this many choices, a chain of `where` reads them all. That fuses, unlike a gather.
_MOST_READ = 8


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Array:
    """For each element, take the value from the choice whose condition is the first to hold."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(
            f"select was given {len(condlist)} conditions and {len(choicelist)} choices"
        )
    first, *_ = conditions = as_arrays(*condlist)
    *choices, last = given = [
        x if is_weak(x) else as_arrays(first, x)[1] for x in (*choicelist, default)
    ]
    dtype = promoted(first._storage.runtime, *(getattr(x, "dtype", x) for x in given))
    result = asarray(wrapped(last, dtype), dtype, device=first.device)
    for condition, choice in reversed(list(zip(conditions, choices))):
        if condition.dtype is not BOOL:
            raise TypeError(f"a condition must be boolean, not {condition.dtype}")
        result = ew.where(condition, wrapped(choice, dtype), result)
    return result


def choose(a: Any, choices: Any, out: Array | None = None, mode: str = "raise") -> Array:
    """Use each element of ``a`` as an index into ``choices``, and take that choice's value there.

    An index that is out of range raises, unless ``mode`` is ``"wrap"`` or ``"clip"``.
    """
    if mode not in ("raise", "wrap", "clip") or not 0 < len(choices) < 64:
        raise Unsupported("choose takes a mode by its name, and 1 to 63 choices, on the device")
    numbers, *given = as_arrays(a, *(each for each in choices if not is_weak(each)))
    if not np.can_cast(numbers.dtype, INT64):
        raise Unsupported(f"choose takes no numbers of {numbers.dtype} on the device")
    with numbers.device:
        given = [each if is_weak(each) else given.pop(0) for each in choices]
        given, dtype = with_common_dtype(given, wraps=True)
    shape, count = broadcast_shape([numbers.shape, *(each.shape for each in given)]), len(given)
    if out is not None:
        check_out(out)
        if out.shape != shape:
            raise TypeError(f"out has shape {out.shape}, not {shape}")
    numbers = broadcast_to(numbers.astype(INT64, copy=False), shape)
    if mode == "raise" and ((numbers < 0) | (numbers >= count)).any():
        raise ValueError("invalid entry in choice array")
    numbers = numbers % count if mode == "wrap" else numbers.clip(0, count - 1)
    given = [each.astype(dtype, copy=False) for each in given]
    if count <= _MOST_READ:
        result = given[0]
        for number, choice in enumerate(given):
            result = ew.where(numbers == number, choice, result)
    elif all(not each.ndim for each in given):
        result = take_in_range(stack(given), numbers)
    else:
        result = take_along(stack([broadcast_to(x, shape) for x in given]), numbers[None], 0)[0]
    return deliver(scalar_if_0d(result), out)


def piecewise(x: Any, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    """Apply each function, or assign each number, where its condition holds.

    An extra last function applies where no condition holds. Each function receives its elements as
    a vector, and a later condition overrides an earlier one.
    """
    values = asarray(x)
    if not (values.ndim and getattr(condlist, "ndim", 1)):
        raise Unsupported("piecewise takes arrays with axes on the device")
    is_one = np.isscalar(condlist) or not np.ndim(condlist[0])
    masks = [asarray(x, BOOL, device=values.device) for x in ([condlist] if is_one else condlist)]
    if len(funclist) == len(masks) + 1:
        masks.append(~stack(masks).any(0))
    elif len(funclist) != len(masks):
        raise ValueError(f"{len(masks)} conditions take as many functions or one more")
    result = zeros_like(values)
    for mask, piece in zip(masks, funclist):
        if not callable(piece):
            result[mask] = piece
        elif (chosen := values[mask]).size:
            result[mask] = piece(chosen, *args, **kw)
    return result


def place(arr: Array, mask: Any, vals: Any) -> None:
    """Set the elements where the mask holds to the values in turn, which are repeated as needed."""
    check_out(arr)
    chosen = asarray(mask, BOOL, device=arr.device).ravel()
    if chosen.size != arr.size:
        raise ValueError(f"place: a mask of {chosen.size} elements does not suit {arr.size}")
    if np.ndim(vals) and hasattr(vals, "dtype") and not np.can_cast(vals.dtype, arr.dtype):
        raise TypeError(f"place: {vals.dtype} cannot be cast safely to {arr.dtype}")
    if (values := asarray(vals, arr.dtype, device=arr.device).ravel()).size:
        spread = take_in_range(values, (chosen.cumsum() - 1) % values.size)
        copyto(arr, spread.reshape(arr.shape), where=chosen.reshape(arr.shape))
    elif chosen.any():
        raise ValueError("Cannot insert from an empty array!")
