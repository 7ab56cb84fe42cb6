"""A replacement for ``numpy.nditer``, which on its own would write to a host copy."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from clarion._core.layout import layout_of, reach
from clarion._numpy import copies, fallback
from clarion._numpy.ndarray import Array

_WRITING = {"readwrite", "writeonly"}
_BUFFERING = {"buffered", "delay_bufalloc"}


def nditer(op: Any, flags: Any = None, op_flags: Any = None, *more: Any, **options: Any) -> Any:
    """Iterate over the elements of arrays, with the arguments of ``numpy.nditer``.

    Notes
    -----
    It runs in NumPy, through the host fallback. For a Clarion array that may be written, it
    gives views on the device, and raises TypeError if it would have to cast what is written.
    """
    operands = list(op) if isinstance(op, list | tuple) else [op]
    listed = list(op_flags or [])
    listed = [listed] * len(operands) if listed and isinstance(listed[0], str) else listed
    written = [
        x._storage
        for x, own in zip(operands, listed)
        if isinstance(x, Array) and not _WRITING.isdisjoint(own or ())
    ]
    # An operand that is only read must see the writes too, if it is in the same memory.
    stand_ins = {
        place: _StandIn(x)
        for place, x in enumerate(operands)
        if isinstance(x, Array) and x._storage in written
    }
    operands = [stand_ins[n].array if n in stand_ins else x for n, x in enumerate(operands)]
    if stand_ins and "buffered" in (flags or ()):
        # A write to a buffer would be lost. What is only read can be cast as a whole instead.
        flags = [each for each in flags if each not in _BUFFERING]
        op_flags = [[*own, "copy"] if "readonly" in (own or ()) else own for own in listed]
    arguments = (operands, flags, op_flags, *more)
    iterator = fallback.on_host("numpy.nditer", np.nditer, arguments, options)
    if any(iterator.operands[place] is not each.array for place, each in stand_ins.items()):
        iterator.close()
        raise TypeError("nditer cannot copy or cast a Clarion array that it writes")
    return _Iterator(iterator, list(stand_ins.values())) if stand_ins else iterator


class _StandIn:
    """A NumPy array with the layout of one of ours. Its memory is never touched."""

    def __init__(self, x: Array) -> None:
        lowest, highest = reach(x.shape, x.strides) if x.size else (0, 0)
        self._x, self._memory = x, np.empty(highest - lowest + x.itemsize, np.uint8)
        self.array: NDArray[Any] = np.ndarray(x.shape, x.dtype, self._memory, -lowest, x.strides)
        self.array.flags.writeable = x.flags.writeable

    def ours(self, part: Any) -> Any:
        """Turn a view of the stand-in into the same view of our array. Others are unchanged."""
        if not isinstance(part, np.ndarray) or not np.may_share_memory(part, self._memory):
            return part
        if part is self.array:
            return self._x
        layout = layout_of(part.shape, part.strides, self._x.dtype, part.flags.writeable)
        return copies.view(self._x, layout, part.ctypes.data - self.array.ctypes.data)


class _Iterator:
    """Runs NumPy's iterator over stand-ins, and yields the matching views of our arrays."""

    _iterator: Any
    _stand_ins: list[_StandIn]

    def __init__(self, iterator: Any, stand_ins: list[_StandIn]) -> None:
        vars(self).update(_iterator=iterator, _stand_ins=stand_ins)

    def _ours(self, value: Any) -> Any:
        for each in self._stand_ins:
            value = fallback.mapped(value, each.ours)
        return value

    def __getattr__(self, name: str) -> Any:
        return self._ours(getattr(self._iterator, name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._iterator, name, value)

    def __len__(self) -> int:
        return len(self._iterator)

    def __getitem__(self, key: int | slice) -> Any:
        return self._ours(self._iterator[key])

    def __setitem__(self, key: int | slice, value: Any) -> None:
        is_slice = isinstance(key, slice)
        for target, each in (
            zip(self[key], value, strict=True) if is_slice else [(self[key], value)]
        ):
            target[...] = each

    def copy(self) -> "_Iterator":
        return _Iterator(self._iterator.copy(), self._stand_ins)

    __copy__ = copy

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return self._ours(next(self._iterator))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._iterator.close()
