"""Comparing large results cheaply: a strided sample, and a mean of every block of elements."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_SAMPLE_LENGTH = 1 << 17
# Short enough for one wrong element to move its block's mean by more than the tolerance.
_BLOCK = 512


class Digest(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    sample: NDArray[Any]
    block_means: NDArray[Any]


def digest(result: Any) -> Digest:
    array = np.asarray(result)
    flat = array.reshape(-1)
    whole = flat.size - flat.size % _BLOCK
    # An odd stride visits every lane of a vector.
    sample = np.concatenate([flat[: whole : flat.size // _SAMPLE_LENGTH | 1], flat[whole:]])
    wide = np.result_type(array.dtype, np.float64)
    summed = np.float32 if array.dtype == np.float16 else None
    sums = flat[:whole].reshape(-1, _BLOCK).sum(axis=1, dtype=summed)
    return Digest(array.shape, array.dtype, sample.astype(wide), sums.astype(wide) / _BLOCK)


def fault(found: list[Digest], expected: list[Digest], dtype: str, tolerance: float) -> str | None:
    """What is wrong with these results, or None. Whichever are not whole must have this dtype.

    An error is relative to the expected value's magnitude plus the result's mean magnitude.
    """
    shapes, expected_shapes = ([each.shape for each in side] for side in (found, expected))
    if shapes != expected_shapes:
        return f"the shapes are {shapes}, not {expected_shapes}"
    for ours, theirs in zip(found, expected):
        if ours.dtype.kind in "fc" and theirs.dtype.kind in "fc" and ours.dtype != dtype:
            return f"the dtype is {ours.dtype}, not {dtype}"
        values, right = (np.concatenate([x.sample, x.block_means]) for x in (ours, theirs))
        typical = np.abs(theirs.sample).sum() / max(theirs.sample.size, 1) or 1.0
        error = np.max(np.abs(values - right) / (np.abs(right) + typical), initial=0)
        if not error <= tolerance:
            return f"the relative error is {error:.2g}, and {tolerance:.2g} is allowed"
    return None
