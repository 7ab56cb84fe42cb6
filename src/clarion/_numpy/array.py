"""The array class. Each topic's module gives it that topic's methods, by :func:`add_methods`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal, final

from numpy.typing import DTypeLike, NDArray

from clarion._core.dtypes import DType
from clarion._core.layout import Axes, Shape
from clarion._runtime.driver.device import Device
from clarion._runtime.stream import Stream
from clarion._runtime.tape import Handle


@final
class Array(Handle):
    """An n-dimensional array on a device, which behaves as NumPy's does.

    Make one with :func:`asarray` or another creation function. Operations are recorded, and run
    as fused kernels when a result is needed. Where NumPy would give a scalar, the result is a 0-d
    array that cannot change.
    """

    __module__ = "clarion"
    __slots__ = ()
    _base: Array | None
    # Above NumPy's 0, so that Dask joins and multiplies mixed chunks on the device.
    __array_priority__ = 1.0

    @property
    def dtype(self) -> DType:
        """The type of the elements: a NumPy dtype."""
        return self._layout.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._layout.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._layout.size

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self._layout.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all of the elements."""
        return self._layout.nbytes

    @property
    def strides(self) -> Shape:
        """The bytes from one element to the next along each axis."""
        return self._layout.strides

    @property
    def device(self) -> Device:
        """The device that holds the elements."""
        return self._storage.runtime.device

    @property
    def base(self) -> Array | None:
        """The array whose memory a view shows, or None for one that is not a view."""
        return self._base

    # For type checkers and editors: what the topics and the native core add.
    # fmt: off
    if TYPE_CHECKING:
        T: Array
        mT: Array
        flags: Any
        flush: Callable[[], None]
        filename: str | None
        mode: str
        offset: int

        @property
        def shape(self) -> Shape: ...
        @shape.setter
        def shape(self, value: Any) -> None: ...
        @property
        def real(self) -> Array: ...
        @real.setter
        def real(self, value: Any) -> None: ...
        @property
        def imag(self) -> Array: ...
        @imag.setter
        def imag(self, value: Any) -> None: ...
        @property
        def flat(self) -> Any: ...
        @flat.setter
        def flat(self, value: Any) -> None: ...

        def __getitem__(self, key: Any) -> Array: ...
        def __setitem__(self, key: Any, value: Any) -> None: ...
        def __iter__(self) -> Iterator[Array]: ...
        def __contains__(self, value: Any) -> bool: ...
        def item(self, *index: Any) -> Any: ...
        def fill(self, value: Any) -> None: ...
        def setflags(
            self, write: bool | None = None, align: bool | None = None, uic: bool | None = None
        ) -> None: ...

        def copy(self, order: str = "C") -> Array: ...
        def astype(
            self, dtype: DTypeLike, order: str = "K",
            casting: Literal["no", "equiv", "safe", "same_kind", "unsafe"] = "unsafe",
            subok: bool = True, copy: bool = True,
        ) -> Array: ...
        def view(self, dtype: DTypeLike | None = None, type: Any = None) -> Array: ...
        def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Array: ...
        def resize(self, *shape: Any, refcheck: bool = True) -> None: ...
        def transpose(self, *axes: Any) -> Array: ...
        def swapaxes(self, axis1: int, axis2: int) -> Array: ...
        def squeeze(self, axis: Axes = None) -> Array: ...
        def ravel(self, order: str = "C") -> Array: ...
        def flatten(self, order: str = "C") -> Array: ...

        def conj(self) -> Array: ...
        def conjugate(self) -> Array: ...
        def clip(self, min: Any = None, max: Any = None, out: Array | None = None) -> Array: ...
        def round(self, decimals: int = 0, out: Array | None = None) -> Array: ...

        def sum(
            self, axis: Axes = None, dtype: DTypeLike | None = None, out: Array | None = None,
            keepdims: bool = False, initial: Any = None, where: Any = True,
        ) -> Array: ...
        def mean(
            self, axis: Axes = None, dtype: DTypeLike | None = None, out: Array | None = None,
            keepdims: bool = False, *, where: Any = True,
        ) -> Array: ...
        def var(
            self, axis: Axes = None, dtype: DTypeLike | None = None, out: Array | None = None,
            ddof: float = 0, keepdims: bool = False, *, where: Any = True,
            correction: float | None = None,
        ) -> Array: ...
        def min(
            self, axis: Axes = None, out: Array | None = None, keepdims: bool = False,
            initial: Any = None, where: Any = True,
        ) -> Array: ...
        def any(
            self, axis: Axes = None, out: Array | None = None, keepdims: bool = False,
            *, where: Any = True,
        ) -> Array: ...
        def argmin(
            self, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
        ) -> Array: ...
        prod, std, max, all, argmax = sum, var, min, any, argmin

        def sort(
            self, axis: int = -1, kind: str | None = None, order: Any = None,
            *, stable: bool | None = None, descending: bool | None = None,
        ) -> None: ...
        def partition(
            self, kth: Any, axis: int = -1, kind: str = "introselect", order: Any = None
        ) -> None: ...
        def compress(
            self, condition: Any, axis: int | None = None, out: Array | None = None
        ) -> Any: ...
        def put(self, indices: Any, values: Any, mode: str = "raise") -> None: ...
        def nonzero(self) -> tuple[Array, ...]: ...
        # These take the arguments of NumPy's function or method of the same name.
        def take(self, *arguments: Any, **options: Any) -> Any: ...
        argpartition = argsort = choose = cumprod = cumsum = diagonal = dot = repeat = take
        searchsorted = trace = byteswap = getfield = setfield = dump = dumps = take

        def get(
            self, *, out: NDArray[Any] | None = None, blocking: bool = True
        ) -> NDArray[Any]: ...
        def map(self, mode: str = "rw") -> AbstractContextManager[NDArray[Any]]: ...
        def to_device(
            self, device: Device | int | str, /, *, stream: Stream | None = None
        ) -> Array: ...
        def to_pyopencl(self, queue: Any, /) -> Any: ...
        def tobytes(self, order: Any = "C") -> bytes: ...
        def tofile(self, file: Any, sep: str = "", format: str = "%s") -> None: ...
        def tolist(self) -> Any: ...
        def is_integer(self) -> bool: ...
        def as_integer_ratio(self) -> tuple[int, int]: ...
        def bit_count(self) -> int: ...

        def __array__(
            self, dtype: DTypeLike | None = None, copy: bool | None = None
        ) -> NDArray[Any]: ...
        def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any: ...
        def __array_function__(
            self, function: Any, types: Any, arguments: Any, options: Any
        ) -> Any: ...
        def __array_namespace__(self, *, api_version: str | None = None) -> Any: ...
        def __dlpack__(self, **options: Any) -> Any: ...
        def __dlpack_device__(self) -> tuple[int, int]: ...
        def __bool__(self) -> bool: ...
        def __float__(self) -> float: ...
        def __complex__(self) -> complex: ...
        def __round__(self, ndigits: int | None = None) -> Any: ...
        def __int__(self) -> int: ...
        __index__ = __floor__ = __ceil__ = __trunc__ = __int__

        def __neg__(self) -> Array: ...
        __pos__ = __abs__ = __invert__ = __neg__
        def __divmod__(self, other: Any) -> tuple[Array, Array]: ...
        __rdivmod__ = __divmod__
        def __add__(self, other: Any) -> Array: ...
        __radd__ = __iadd__ = __sub__ = __rsub__ = __isub__ = __add__
        __mul__ = __rmul__ = __imul__ = __matmul__ = __rmatmul__ = __imatmul__ = __add__
        __truediv__ = __rtruediv__ = __itruediv__ = __pow__ = __rpow__ = __ipow__ = __add__
        __floordiv__ = __rfloordiv__ = __ifloordiv__ = __mod__ = __rmod__ = __imod__ = __add__
        __and__ = __rand__ = __iand__ = __or__ = __ror__ = __ior__ = __add__
        __xor__ = __rxor__ = __ixor__ = __lshift__ = __rlshift__ = __ilshift__ = __add__
        __rshift__ = __rrshift__ = __irshift__ = __lt__ = __le__ = __gt__ = __ge__ = __add__
        __eq__ = __ne__ = __add__  # type: ignore[assignment]
    # fmt: on


def add_methods(**members: Any) -> None:
    """Give the array these methods and properties. Each must also be declared in its class."""
    for name, member in members.items():
        assert name not in vars(Array), name
        # A function that is the method as it stands keeps its own name, by which pickle finds it.
        if callable(member) and member.__code__.co_name != name:
            member.__name__, member.__qualname__ = name, f"Array.{name}"
            member.__module__ = Array.__module__
        setattr(Array, name, member)
