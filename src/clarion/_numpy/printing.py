"""Arrays as text. Only the elements that are shown are downloaded."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.sizes import format_size
from clarion._numpy.copies import to_host, view
from clarion._numpy.ndarray import Array, add_methods


def _repr(x: Array) -> str:
    layout = x._layout
    shown, threshold = _shown(x)
    body = np.array2string(shown, separator=", ", prefix="Array(", threshold=threshold)
    hides_shape = shown.shape != layout.shape or (layout.size == 0 and layout.shape != (0,))
    shape = f", shape={layout.shape}" if hides_shape else ""
    return f"Array({body}{shape}, dtype={layout.dtype})"


def _str(x: Array) -> str:
    shown, threshold = _shown(x)
    return np.array2string(shown, threshold=threshold) if shown.ndim else str(shown)


def _html(x: Array) -> str:
    from html import escape

    layout, device = x._layout, x._storage.runtime.device
    facts = f"{layout.dtype}, shape {layout.shape}, {format_size(layout.nbytes)}, on {device.name}"
    return f"<div><small>{escape(facts)}</small><pre>{escape(_str(x))}</pre></div>"


def _shown(x: Array) -> tuple[NDArray[Any], int]:
    """A host array that prints like ``x``, and the threshold to print it with."""
    options, layout = np.get_printoptions(), x._layout
    edge = max(options["edgeitems"], 1)
    if layout.size <= options["threshold"] or not layout.shape:
        return to_host(x), options["threshold"]
    # Both ends of a long axis are one view with an extra axis of extent 2.
    shape: list[int] = []
    strides: list[int] = []
    for extent, stride in zip(layout.shape, layout.strides):
        is_long = extent > 2 * edge
        shape += (2, edge) if is_long else (extent,)
        strides += ((extent - edge) * stride, stride) if is_long else (stride,)
    ends = to_host(view(x, layout.restrided(tuple(shape), tuple(strides))))
    ends = ends.reshape([min(extent, 2 * edge) for extent in layout.shape])
    for axis, extent in enumerate(layout.shape):
        if extent > 2 * edge:
            # One more element in the middle, for NumPy to print as an ellipsis.
            ends = np.insert(ends, edge, ends.take(0, axis), axis)
    return ends, 0


def _format(x: Array, spec: str) -> str:
    return object.__format__(x, spec) if x._layout.shape else format(x.get()[()], spec)


add_methods(__repr__=_repr, __str__=_str, __format__=_format, _repr_html_=_html)
