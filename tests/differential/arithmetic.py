"""What recipes need in order to say how far a result may be from NumPy's."""

import numpy as np

from differential.calls import Given


def plain(operand):
    """What NumPy is given for an operand."""
    return operand.plain if isinstance(operand, Given) else operand


def widened(array):
    """In a dtype whose rounding errors are too small to count."""
    array = np.asarray(array)
    is_single = array.dtype in ("float16", "float32", "complex64")
    return array.astype(
        ("D" if is_single else "G") if array.dtype.kind == "c" else "dg"[not is_single]
    )


def magnitudes(array):
    """Of the finite parts of each element, in a dtype that holds their sums and products."""
    parts = np.real(array), np.imag(array)
    return sum(
        np.where(np.isfinite(part), abs(part.astype("g")), 0) for part in map(np.asarray, parts)
    )


def attempt(function, *arguments, **options):
    """NumPy's result as an array, or None if it refuses."""
    try:
        named = {name: plain(value) for name, value in options.items()}
        return np.asarray(function(*map(plain, arguments), **named))
    except (TypeError, ValueError, IndexError, OverflowError):
        return None


def is_inexact(dtype):
    return np.dtype(dtype).kind in "fc"


def dtype_to_hold(draw, dtype):
    """A ``dtype=`` to which this one casts alike on every processor: no integer for a float."""
    return draw.dtype("ffc" if is_inexact(dtype) else "biiuuffc")
