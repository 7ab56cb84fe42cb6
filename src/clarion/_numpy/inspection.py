"""Questions about arrays and about the library, none of which reads an element."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clarion._core import aliasing, dtypes
from clarion._core.dtypes import COMPLEX128, FLOAT16, INT64, DType
from clarion._core.layout import MAX_DIMENSIONS, Shape
from clarion._numpy.creation import DeviceLike, chosen_dtype
from clarion._numpy.ndarray import Array
from clarion._runtime.driver import discovery
from clarion._runtime.driver.device import Device
from clarion._runtime.runtime import runtime_of


class Info:
    """What the array API standard lets a program ask of a library."""

    def capabilities(self) -> dict[str, Any]:
        """Which of the standard's optional features there are."""
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": MAX_DIMENSIONS,
        }

    def default_device(self) -> Device:
        """The device of new arrays in this thread."""
        return discovery.get_device()

    def devices(self) -> tuple[Device, ...]:
        """Every device, best first."""
        return tuple(discovery.devices())

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, DType]:
        """The dtype of each kind that is chosen when none is named."""
        runtime = runtime_of(device)
        return {
            "real floating": chosen_dtype(runtime, None),
            "complex floating": chosen_dtype(runtime, None, COMPLEX128),
            "integral": INT64,
            "indexing": INT64,
        }

    def dtypes(self, *, device: DeviceLike = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes that the device has, by name."""
        fp64 = discovery.get_device(device).capabilities.fp64
        found = [x for x in dtypes.ALL if x is not FLOAT16 and (fp64 or not dtypes.needs_fp64(x))]
        return {each.name: each for each in found if kind is None or np.isdtype(each, kind)}


def __array_namespace_info__() -> Info:
    """The library's capabilities, devices and dtypes."""
    return Info()


def _stand_in(x: Any) -> Any:
    """Replace each array by a NumPy array of the same shape and dtype that takes no memory."""
    if isinstance(x, list | tuple):
        return [_stand_in(each) for each in x]
    return np.broadcast_to(np.empty((), x.dtype), x.shape) if isinstance(x, Array) else x


def shape(a: Any) -> Shape:
    """The shape of anything that NumPy makes an array of."""
    return a.shape if isinstance(a, Array) else np.shape(_stand_in(a))


def ndim(a: Any) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: Any, axis: Any = None) -> int:
    """The number of elements, in all or along an axis."""
    return np.size(_stand_in(a), axis)


def iscomplexobj(x: Any) -> bool:
    """Whether the dtype is complex."""
    return bool(np.iscomplexobj(_stand_in(x)))


def isrealobj(x: Any) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


def isscalar(element: Any) -> bool:
    """Whether the value is a scalar. Clarion's immutable 0-d results count as scalars."""
    return element._layout.is_scalar if isinstance(element, Array) else bool(np.isscalar(element))


def iterable(y: Any) -> bool:
    """Whether the value can be iterated over. An array can, unless it is 0-d."""
    return bool(y.ndim) if isinstance(y, Array) else bool(np.iterable(y))


def isfortran(a: Any) -> bool:
    """Whether an array is Fortran-contiguous and not C-contiguous."""
    return bool(a.flags.fnc)


def common_type(*arrays: Any) -> Any:
    """The floating-point or complex scalar type that can hold the elements of all the arrays."""
    return np.common_type(*map(_stand_in, arrays))


def shares_memory(a: Any, b: Any, /, max_work: int | None = None) -> bool:
    """Whether two arrays have an element in common. ``max_work`` limits the search."""
    return _overlap(np.shares_memory, a, b, -1 if max_work is None else max_work)


def may_share_memory(a: Any, b: Any, /, max_work: int | None = None) -> bool:
    """Whether the memory ranges of two arrays overlap. A larger ``max_work`` looks more closely."""
    return _overlap(np.may_share_memory, a, b, max_work or 0)


def _overlap(numpys: Callable[..., Any], a: Any, b: Any, max_work: int) -> bool:
    if isinstance(a, Array) and isinstance(b, Array) and a._storage is b._storage:
        first, second = (aliasing.Region(x.shape, x.strides, x._offset, x.itemsize) for x in (a, b))
        return aliasing.overlap(first, second, max_work)
    a, b = _in_host_memory(a), _in_host_memory(b)
    if isinstance(a, Array) or isinstance(b, Array):
        return False
    return bool(numpys(a, b, max_work=max_work))


def _in_host_memory(x: Any) -> Any:
    """NumPy's view of an array that borrows host memory or is on loan. Others are unchanged."""
    if isinstance(x, Array) and x.size and (mirror := x._storage.loans) is not None:
        return np.ndarray(x.shape, x.dtype, mirror.memory, x._offset, x.strides)
    block = x._storage.block if isinstance(x, Array) and x.size else None
    # A borrowed block without exposures is a lazy copy of a mapped file, and shares nothing.
    if block is None or not (block.allocation.is_borrowed and x._storage.exposures):
        return x
    return np.ndarray(x.shape, x.dtype, block.allocation.home, x._offset, x.strides)
