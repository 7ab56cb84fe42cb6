"""Arrays in pickles: plain bytes, which depend on no device and on no version of NumPy."""

import operator
import pickle
import warnings
from typing import Any, SupportsIndex

import numpy as np

from clarion._core import dtypes
from clarion._core.documents import check_version
from clarion._numpy import copies
from clarion._numpy.arguments import axis_order
from clarion._numpy.ndarray import Array, add_methods
from clarion._runtime.runtime import runtime_of

_VERSION = 1


def state_of(x: Array, protocol: int) -> dict[str, Any]:
    """The state to pickle. ``data`` holds the elements with the axes ordered as ``axes`` says.

    From protocol 5, ``data`` can travel out of band without a copy. It is read-only, so that in
    band it is stored as bytes.
    """
    layout = x._layout
    axes = axis_order(layout, "K")
    data = copies.to_host(x).transpose(axes).reshape(-1).view(np.uint8).data.toreadonly()
    return {
        "version": _VERSION,
        "dtype": layout.dtype.str,
        "shape": layout.shape,
        "axes": axes,
        "is_scalar": layout.is_scalar,
        "data": pickle.PickleBuffer(data) if protocol >= 5 else data.tobytes(),
    }


def restore(x: Array, state: dict[str, Any]) -> None:
    check_version("pickled array", state.get("version"), _VERSION)
    runtime, axes = runtime_of(), state["axes"]
    stored = np.frombuffer(state["data"], state["dtype"]).reshape([state["shape"][a] for a in axes])
    dtype = dtypes.narrowed(own := dtypes.canonical(stored.dtype), runtime.fp64)
    if dtype is not own:
        message = f"{runtime.device.name} has no double precision, so {own} is loaded as {dtype}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    loaded = copies.from_host(runtime, stored.transpose(copies.inverse(axes)), dtype)
    loaded = copies.copy(loaded, is_scalar=True) if state["is_scalar"] else loaded
    x._storage, x._layout, x._offset = loaded._storage, loaded._layout, loaded._offset


def _reduce_ex(x: Array, protocol: SupportsIndex) -> tuple[Any, ...]:
    return Array, (), state_of(x, operator.index(protocol))


add_methods(__reduce_ex__=_reduce_ex, __setstate__=restore)
