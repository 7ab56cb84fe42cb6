"""The array class. It declares every method, and the topics' modules supply most of them.

The file is not named array.py: editors would take it for the module that Debian's Python builds in.
"""

# mypy: disable-error-code=empty-body

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from types import FunctionType
from typing import TYPE_CHECKING, Any, Literal, final

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clarion._core.dtypes import DType
from clarion._core.layout import Axes, Shape
from clarion._numpy import notes
from clarion._runtime.driver.device import Device
from clarion._runtime.stream import Stream
from clarion._runtime.tape import Handle


@final
class Array(Handle):
    """An n-dimensional array on a device, with the methods and operators of NumPy's.

    Make one with :func:`asarray` or another creation function. Operations are recorded, and run
    as fused kernels when a result is needed. Where NumPy would give a scalar, the result is an
    immutable 0-d array. There is no buffer protocol: :meth:`get` gives a NumPy array.

    Examples
    --------
    >>> a = xp.asarray([[1, 2], [3, 4]])
    >>> a[0] += 10
    >>> a.sum(axis=1)
    Array([23,  7], dtype=int64)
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

    # From here on, members are only declared. The topics' modules supply them, by `add_methods`.

    @property
    def shape(self) -> Shape:
        """The length of each axis. Assigning to it reshapes the array in place."""

    @shape.setter
    def shape(self, value: Any) -> None: ...

    @property
    def T(self) -> Array:
        """A view with the axes reversed."""

    @property
    def mT(self) -> Array:
        """A view with the last two axes swapped."""

    @property
    def real(self) -> Array:
        """A view of the real parts."""

    @real.setter
    def real(self, value: Any) -> None: ...

    @property
    def imag(self) -> Array:
        """A view of the imaginary parts, or read-only zeros if the dtype is not complex."""

    @imag.setter
    def imag(self, value: Any) -> None: ...

    @property
    def flat(self) -> Any:
        """The elements in C order, to iterate over, read or assign."""

    @flat.setter
    def flat(self, value: Any) -> None: ...

    @property
    def flags(self) -> Any:
        """Whether the array is contiguous, and whether it is writeable."""

    # Reading and sharing

    def get(self, *, out: NDArray[Any] | None = None, blocking: bool = True) -> NDArray[Any]:
        """Run the work that the array needs, and copy its elements to the host.

        Parameters
        ----------
        out : numpy.ndarray, optional
            Where to put them. It must have the array's shape and dtype.
        blocking : bool
            If false, do not wait for the copy. The result must then not be touched before the next
            :func:`synchronize`. See :func:`clarion.memory.pinned_empty`.

        Returns
        -------
        numpy.ndarray
            ``out``, or a new array.

        Raises
        ------
        TypeError, ValueError
            If ``out`` has another dtype or shape, or is read-only.
        IndexError
            If the array was computed with an index that the device found to be out of bounds.

        Examples
        --------
        >>> (xp.asarray([1, 2, 3]) * 2).get()
        array([2, 4, 6])
        """

    def map(self, mode: str = "rw") -> AbstractContextManager[NDArray[Any]]:
        """Wait for the device, and lend the elements to the host for a ``with`` block.

        The device cannot use the array during the block, and the host must not use it afterwards.

        Parameters
        ----------
        mode : {"rw", "r", "w"}
            Whether the block reads, writes or does both. With ``"w"`` it must set every element.

        Returns
        -------
        context manager
            It gives a NumPy array: the memory itself if the host can reach it, and otherwise a
            copy, which is written back unless the block raises.

        Raises
        ------
        ValueError
            If the mode is unknown, or writes to a read-only array.
        MemoryUseError
            If two maps overlap and one of them writes.

        Examples
        --------
        >>> a = xp.asarray([1, 2, 3])
        >>> with a.map() as values:
        ...     values[0] = 9
        >>> a.tolist()
        [9, 2, 3]
        """

    def to_pyopencl(self, queue: Any, /) -> Any:
        """Share the array's memory with PyOpenCL, without a copy.

        From then on the memory never spills, and each of Clarion's operations on it waits for
        ``queue`` and ends before it returns.

        Parameters
        ----------
        queue : pyopencl.CommandQueue
            A queue on ``self.device.context``.

        Returns
        -------
        pyopencl.array.Array
            Each side sees the other's writes.

        Raises
        ------
        ValueError
            If the array is read-only, or the queue belongs to another context.
        BufferError
            If the array lies in your own host memory.

        Examples
        --------
        >>> import pyopencl as cl
        >>> a = xp.asarray([1, 2, 3])
        >>> a.to_pyopencl(cl.CommandQueue(a.device.context)).get()
        array([1, 2, 3])
        """

    def to_device(self, device: Device | int | str, /, *, stream: Stream | None = None) -> Array:
        """This array if it is on ``device``, and otherwise a copy there, made through the host.

        The upload goes to ``stream``, if one is given.
        """

    def item(self, *index: Any) -> Any:
        """Download one element as a Python number: the only one, or that at an index."""

    def tolist(self) -> Any:
        """Download the elements, as nested lists of Python numbers."""

    def tobytes(self, order: Any = "C") -> bytes:
        """Download the elements, as bytes."""

    def tofile(self, file: Any, sep: str = "", format: str = "%s") -> None:
        """Download the elements and write them to a file: as text if there is a ``sep``."""

    # What NumPy's scalars have

    def is_integer(self) -> bool:
        """Download a single number, and tell whether it is whole.

        Returns
        -------
        bool
            As from ``float.is_integer``.

        Raises
        ------
        TypeError
            If the array has not exactly one element.

        Examples
        --------
        >>> xp.asarray([1.5, 2.5]).sum().is_integer()
        True
        """

    def as_integer_ratio(self) -> tuple[int, int]:
        """Download a single number, as an exact fraction.

        Returns
        -------
        numerator, denominator : int
            In lowest terms, with a positive denominator.

        Raises
        ------
        TypeError
            If the array has not exactly one element.

        Examples
        --------
        >>> xp.asarray([0.75, 2.0])[0].as_integer_ratio()
        (3, 4)
        """

    def bit_count(self) -> int:
        """Download a single integer, and count the set bits of its magnitude.

        Returns
        -------
        int
            As from ``int.bit_count``.

        Raises
        ------
        TypeError
            If the array is not a 0-d integer.

        Examples
        --------
        >>> xp.asarray([7, 8])[0].bit_count()
        3
        """

    # What `numpy.memmap` has. Only an array in a mapped file has these attributes.

    @property
    def flush(self) -> Callable[[], None]:
        """The function that writes a mapped file's changes to disk.

        Examples
        --------
        >>> np.save("values.npy", np.arange(3))
        >>> a = xp.load("values.npy", mmap_mode="r+")
        >>> a[0] = 9
        >>> a.flush()
        >>> a.mode, np.load("values.npy").tolist()
        ('r+', [9, 1, 2])
        """

    @property
    def filename(self) -> str | None:
        """The path of a mapped file."""

    @property
    def mode(self) -> str:
        """How a file is mapped: ``"r"``, ``"r+"``, ``"w+"`` or ``"c"``."""

    @property
    def offset(self) -> int:
        """Where the array starts in a mapped file, in bytes."""

    # Copies and views

    def copy(self, order: str = "C") -> Array:
        """A copy, which costs nothing unless it must be stored."""

    def astype(
        self,
        dtype: DTypeLike,
        order: str = "K",
        casting: Literal["no", "equiv", "safe", "same_kind", "unsafe"] = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Array:
        """The elements as another dtype. With ``copy=False``, this array if it is suitable."""

    def view(self, dtype: DTypeLike | None = None, type: Any = None) -> Array:
        """A view of the same memory on the device, as another dtype if one is given."""

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
        """The same elements in another shape: a view wherever NumPy's would be one."""

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        """Change the shape and the size in place. New elements are zero.

        Views would keep the old memory, so they are an error unless ``refcheck`` is false.
        """

    def transpose(self, *axes: Any) -> Array:
        """A view with the axes in the order given, or reversed."""

    def swapaxes(self, axis1: int, axis2: int) -> Array:
        """A view with two axes swapped."""

    def squeeze(self, axis: Axes = None) -> Array:
        """A view without these axes of length 1, or without all such axes."""

    def ravel(self, order: str = "C") -> Array:
        """The elements as a vector: a view if they are contiguous, and otherwise a copy."""

    def flatten(self, order: str = "C") -> Array:
        """A copy of the elements as a vector, on the device."""

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
        """A read-only view whose last axis is a diagonal of two axes."""

    def repeat(self, repeats: Any, axis: int | None = None) -> Array:
        """Repeat each element, by one count for all or by a count for each."""

    def setflags(
        self, write: bool | None = None, align: bool | None = None, uic: bool | None = None
    ) -> None:
        """Set ``flags.writeable``. An array is always aligned, and never writes back."""

    # Arithmetic

    def conj(self) -> Array:
        """The complex conjugate. An array that is not complex is returned itself."""

    def conjugate(self) -> Array:
        """The complex conjugate. An array that is not complex is returned itself."""

    def clip(self, min: Any = None, max: Any = None, out: Array | None = None) -> Array:
        """Limit the elements to a range. Either bound may be None."""

    def round(self, decimals: int = 0, out: Array | None = None) -> Array:
        """Round to this many decimals, ties to even."""

    def dot(self, b: Any, out: Array | None = None) -> Array:
        """The sum of products over this array's last axis and the last but one of ``b``."""

    # Reductions

    def sum(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Array:
        """The sum along ``axis``, or of all elements. Small integers widen to 64 bits."""

    def prod(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Array:
        """The product along ``axis``, or of all elements. Small integers widen to 64 bits."""

    def mean(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Array:
        """The mean along ``axis``, or of all elements."""

    def var(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        correction: float | None = None,
    ) -> Array:
        """The variance. ``ddof``, or ``correction``, is subtracted from the count."""

    def std(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        correction: float | None = None,
    ) -> Array:
        """The standard deviation. ``ddof``, or ``correction``, is subtracted from the count."""

    def min(
        self,
        axis: Axes = None,
        out: Array | None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Array:
        """The smallest element along ``axis``, or of all. Any NaN makes it NaN."""

    def max(
        self,
        axis: Axes = None,
        out: Array | None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Array:
        """The largest element along ``axis``, or of all. Any NaN makes it NaN."""

    def any(
        self,
        axis: Axes = None,
        out: Array | None = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Array:
        """Whether any element is nonzero, along ``axis`` or in the whole array."""

    def all(
        self,
        axis: Axes = None,
        out: Array | None = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Array:
        """Whether every element is nonzero, along ``axis`` or in the whole array."""

    def argmin(
        self, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
    ) -> Array:
        """The index of the first NaN, else of the first minimum. Without ``axis`` it is flat."""

    def argmax(
        self, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
    ) -> Array:
        """The index of the first NaN, else of the first maximum. Without ``axis`` it is flat."""

    def cumsum(
        self, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> Array:
        """The running sums along an axis, or of the flattened array."""

    def cumprod(
        self, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> Array:
        """The running products along an axis, or of the flattened array."""

    def trace(
        self,
        offset: int = 0,
        axis1: int = 0,
        axis2: int = 1,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
    ) -> Array:
        """The sum along a diagonal."""

    # Sorting and selecting

    def sort(
        self,
        axis: int = -1,
        kind: str | None = None,
        order: Any = None,
        *,
        stable: bool | None = None,
        descending: bool | None = None,
    ) -> None:
        """Sort in place, along one axis."""

    def argsort(
        self,
        axis: int | None = -1,
        kind: str | None = None,
        order: Any = None,
        *,
        stable: bool | None = None,
        descending: bool | None = None,
    ) -> Array:
        """The indices that would sort the array."""

    def partition(
        self, kth: Any, axis: int = -1, kind: str = "introselect", order: Any = None
    ) -> None:
        """Move the elements of rank ``kth`` to their sorted positions, in place."""

    def argpartition(
        self, kth: Any, axis: int | None = -1, kind: str = "introselect", order: Any = None
    ) -> Array:
        """The indices that would partition the array."""

    def searchsorted(self, v: Any, side: str = "left", sorter: Any = None) -> Array:
        """The index in this sorted vector at which each element of ``v`` would be inserted."""

    def nonzero(self) -> tuple[Array, ...]:
        """For each axis, the indices of the nonzero elements."""

    def take(
        self, indices: Any, axis: int | None = None, out: Array | None = None, mode: str = "raise"
    ) -> Array:
        """The elements at these indices along an axis, or of the flattened array."""

    def choose(self, choices: Any, out: Array | None = None, mode: str = "raise") -> Array:
        """Use each element as an index into ``choices``, and take that choice's value there."""

    def compress(self, condition: Any, axis: int | None = None, out: Array | None = None) -> Array:
        """The slices along an axis for which the condition holds."""

    def put(self, indices: Any, values: Any, mode: str = "raise") -> None:
        """Write values, repeated as needed, at indices into the flattened array."""

    def fill(self, value: Any) -> None:
        """Set every element to one value, on the device."""

    # On the host

    def byteswap(self, inplace: bool = False) -> Array:
        """Reverse the bytes of each element. It runs in NumPy, through the host fallback."""

    def getfield(self, dtype: DTypeLike, offset: int = 0) -> Array:
        """Read a part of each element. It runs in NumPy, through the host fallback."""

    def setfield(self, val: Any, dtype: DTypeLike, offset: int = 0) -> None:
        """Write a part of each element. It runs in NumPy, through the host fallback."""

    def dump(self, file: Any) -> None:
        """Pickle a NumPy copy to a file. It runs in NumPy, through the host fallback."""

    def dumps(self) -> bytes:
        """Pickle a NumPy copy to bytes. It runs in NumPy, through the host fallback."""

    # For type checkers and editors: the special methods, from the topics and the native core.
    # fmt: off
    if TYPE_CHECKING:
        def __getitem__(self, key: Any) -> Array: ...
        def __setitem__(self, key: Any, value: Any) -> None: ...
        def __iter__(self) -> Iterator[Array]: ...
        def __contains__(self, value: Any) -> bool: ...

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


added: set[str] = set()
"""The names that :func:`add_methods` has supplied."""


def add_methods(**members: Any) -> None:
    """Give the array these methods and properties.

    Each public one must be declared in the class, which has its docstring. That is where editors
    and type checkers look.
    """
    for name, member in members.items():
        declared = vars(Array).get(name)
        assert name not in added and (declared or name.startswith("_")), name
        added.add(name)
        if isinstance(member, FunctionType):
            member = _as_method(member, name, declared)
        elif declared:
            member.__doc__ = declared.__doc__
        setattr(Array, name, member)


def _as_method(function: FunctionType, name: str, declared: Any) -> FunctionType:
    """Copy a function under the method's name and docstring. The original may be public too."""
    method = FunctionType(
        function.__code__, function.__globals__, name, function.__defaults__, function.__closure__
    )
    method.__kwdefaults__ = function.__kwdefaults__
    method.__qualname__, method.__module__ = f"Array.{name}", Array.__module__
    if declared:
        method.__doc__ = declared.__doc__
        if name in vars(np):
            method.__doc__ = notes.on_device(declared.__doc__, name)
        # `inspect.signature` follows this. Many implementations only pass `*arguments` on.
        vars(method)["__wrapped__"] = declared
    return method
