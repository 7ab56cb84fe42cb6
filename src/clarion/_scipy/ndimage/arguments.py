"""The arguments that the functions of images share, and SciPy's types of error for bad ones."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clarion._core.dtypes import FLOAT16, INT64, UINT64, DType
from clarion._core.errors import Unsupported
from clarion._core.layout import Shape
from clarion._numpy.arguments import as_axis, as_device_dtype, promoted
from clarion._numpy.copies import as_dtype, deliver
from clarion._numpy.creation import asarray
from clarion._numpy.execution import asnumpy
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import positions, where
from clarion._numpy.routines.basics import working_dtype
from clarion._scipy.stencils import Neighbours, extended

_PAD_MODES = {
    "reflect": "symmetric", "grid-mirror": "symmetric", "mirror": "reflect", "nearest": "edge",
    "wrap": "wrap", "grid-wrap": "wrap", "constant": "constant", "grid-constant": "constant",
}  # fmt: skip


def pad_mode(mode: Any) -> str:
    """NumPy's name for how a filter extends an image."""
    if not isinstance(mode, str) or mode not in _PAD_MODES:
        raise RuntimeError(f"mode must be one of {', '.join(_PAD_MODES)}, not {mode!r}")
    return _PAD_MODES[mode]


def as_image(values: Any, is_real: bool = False) -> Array:
    image = asarray(values)
    if is_real and image.dtype.kind == "c":
        raise TypeError("this function takes no complex image")
    if image.dtype is FLOAT16:
        raise Unsupported("SciPy has few functions of float16 images")
    return image


def positions_along(x: Array, shape: Shape, axis: int) -> Array:
    """The index along one axis of a shape, ready to broadcast to it."""
    return positions(x, shape[axis]).reshape(shape[axis], *[1] * (len(shape) - 1 - axis))


def per_axis(value: Any, count: int, name: str) -> list[Any]:
    if isinstance(value, Array):
        value = value.tolist()
    values = [value] * count if isinstance(value, str) or not np.iterable(value) else list(value)
    if len(values) != count:
        raise RuntimeError(f"{name} needs a value for each of {count} axes, and has {len(values)}")
    return values


def chosen_axes(axes: Any, x: Array) -> list[int]:
    given = range(x.ndim) if axes is None else axes if np.iterable(axes) else [axes]
    found = [as_axis(operator.index(each), x.ndim) for each in given]
    if len(set(found)) < len(found):
        raise ValueError(f"axes must be unique, not {axes}")
    return found


def converted(values: Array, dtype: DType) -> Array:
    """As C converts on the usual processors: a negative number wraps in an unsigned type."""
    if values.dtype.kind == "f" and dtype is UINT64:
        return where(values < 0, values.astype(INT64).astype(UINT64), values.astype(UINT64))
    if values.dtype.kind == "f" and dtype.kind == "b":
        raise Unsupported("SciPy leaves whole bytes in the bools that it makes of sums")
    if values.dtype.kind == "f" and dtype.kind == "u":
        values = values.astype(INT64)
    return as_dtype(values, dtype)


class Output(NamedTuple):
    """What ``output`` asks for: a new array of a dtype, or that an array be written."""

    dtype: DType
    array: Array | None = None

    @classmethod
    def of(cls, output: Any, x: Array, shape: Shape | None = None, kind: str = "") -> "Output":
        """``kind`` is that of the weights."""
        is_complex, runtime = "c" in (x.dtype.kind, kind), x._storage.runtime
        shape = x.shape if shape is None else shape
        if output is None:
            return cls(promoted(runtime, x.dtype, np.complex64) if is_complex else x.dtype)
        if isinstance(output, Array) and output.shape != shape:
            raise RuntimeError(f"output has the shape {output.shape}, not {shape}")
        if isinstance(output, Array):
            found = cls(output.dtype, output)
        elif isinstance(output, type | np.dtype | str):
            found = cls(as_device_dtype(runtime, output))
        else:
            raise Unsupported("output is not on the device")
        if (found.dtype.kind == "c") != is_complex or found.dtype is FLOAT16:
            raise Unsupported(f"an output of {found.dtype} does not suit the image")
        return found

    def take(self, result: Array, source: Array) -> Array:
        """The result may be a view of the source, or of any other array."""
        result = converted(result, self.dtype)
        if self.array is not None:
            return deliver(result, self.array)
        is_new = result._storage is not source._storage and result.nbytes == result._storage.nbytes
        return result if is_new and result.flags.c_contiguous else result.copy("C")


class Window(NamedTuple):
    """Weights or a footprint of the image's rank, and how far it reaches back on each axis."""

    values: NDArray[Any]
    before: list[int]

    @classmethod
    def of(cls, values: Any, x: Array, axes: Sequence[int], origin: Any, name: str) -> "Window":
        given, origins = asnumpy(values), per_axis(origin, len(axes), "origin")
        if given.ndim != len(axes) or not given.size:
            raise RuntimeError(f"{name} must have {len(axes)} axes, none empty, not {given.shape}")
        # As in SciPy, the window's axes are in the image's order, whatever that of `axes`.
        extents = iter(given.shape)
        given = given.reshape([next(extents) if axis in axes else 1 for axis in range(x.ndim)])
        shifts = dict(zip(axes if len(axes) < x.ndim else range(x.ndim), origins))
        before = [
            n // 2 + operator.index(shifts.get(axis, 0)) for axis, n in enumerate(given.shape)
        ]
        if not all(0 <= reach < n for reach, n in zip(before, given.shape)):
            raise ValueError(f"invalid origin: {origin} is outside {name} of shape {given.shape}")
        return cls(given, before)

    @property
    def after(self) -> list[int]:
        """How far it reaches forward on each axis."""
        return [n - 1 - reach for n, reach in zip(self.values.shape, self.before)]

    def flipped(self) -> "Window":
        """Turned about its origin, as for a convolution or a dilation."""
        return Window(np.flip(self.values), self.after)

    def over(self, x: Array, mode: Any, cval: Any) -> Neighbours:
        widths = list(zip(self.before, self.after))
        if not x.size:
            mode, cval = "constant", 0
        return Neighbours(bordered(x, widths, pad_mode(mode), cval), self.values.shape)


def bordered(x: Array, widths: Sequence[tuple[int, int]], mode: str, cval: Any) -> Array:
    """In the image's own dtype, unless that cannot hold the constant."""
    if np.iscomplexobj(cval) and x.dtype.kind != "c":
        raise ValueError(f"cval is complex, {cval}, and the image is real")
    if mode != "constant":
        return extended(x, widths, mode)
    if in_dtype(cval := asnumpy(cval).item(), x.dtype).item() != cval:
        x = as_dtype(x, working_dtype(x))
    return extended(x, widths, mode, in_dtype(cval, x.dtype))


def in_dtype(values: Any, dtype: DType) -> Any:
    """Numbers on the host, as :func:`converted` has them."""
    with np.errstate(all="ignore"):
        given = asnumpy(values)
        return (given.astype(INT64) if dtype.kind in "biu" else given).astype(dtype)[()]
