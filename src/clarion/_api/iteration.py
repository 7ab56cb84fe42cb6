"""Iterating over elements as ``numpy.nditer`` does, which alone would write to a host copy."""

from typing import Any, Self

import numpy as np

from clarion._array import fallback
from clarion._array.arguments import axis_order
from clarion._array.array import Array
from clarion._array.copies import inverse

_IN_CHUNKS = {"buffered", "external_loop"}


def nditer(op: Any, flags: Any = None, op_flags: Any = None, *more: Any, **options: Any) -> Any:
    """NumPy's iterator. For an array of Clarion's that may be written, it gives 0-d views."""
    operands = list(op) if isinstance(op, list | tuple) else [op]
    listed = list(op_flags or [[]])
    listed = [listed] if isinstance(listed[0], str) else listed
    each_flags = listed * len(operands) if len(listed) == 1 else listed
    written = {
        place: x
        for place, (x, own) in enumerate(zip(operands, each_flags))
        if isinstance(x, Array) and not {"readwrite", "writeonly"}.isdisjoint(own)
    }
    if written and (more or options.get("op_dtypes") or not _IN_CHUNKS.isdisjoint(flags or ())):
        raise TypeError("nditer writes to a Clarion array by single elements, in their own dtype")
    operands = [_places(x) if place in written else x for place, x in enumerate(operands)]
    arguments = (operands, flags, op_flags, *more)
    iterator = fallback.on_host(Array, "numpy.nditer", np.nditer, arguments, options)
    return _Iterator(iterator, written) if written else iterator


def _places(x: Array) -> Any:
    """Each element's index in C order, lying in memory as ``x`` does, which sets the order."""
    order = axis_order(x._layout, "K")
    senses: Any = (*(slice(None, None, -1 if stride < 0 else 1) for stride in x.strides), ...)
    places = np.arange(x.size).reshape(x.shape)[senses].transpose(order).copy()
    return places.transpose(inverse(order))[senses]


class _Iterator:
    """NumPy's iterator runs over the places of the arrays that are written."""

    def __init__(self, iterator: Any, written: dict[int, Array]) -> None:
        self._iterator, self._written = iterator, written

    def __getattr__(self, name: str) -> Any:
        return getattr(self._iterator, name)

    def __getitem__(self, place: int) -> Any:
        value = self._iterator[place]
        if (x := self._written.get(place % self.nop)) is None:
            return value
        return x[(*np.unravel_index(value, x.shape), ...)]

    def __setitem__(self, place: int, value: Any) -> None:
        self[place][...] = value

    @property
    def value(self) -> Any:
        return self[0] if self.nop == 1 else tuple(self[place] for place in range(self.nop))

    @property
    def operands(self) -> tuple[Any, ...]:
        return tuple(self._written.get(n, x) for n, x in enumerate(self._iterator.operands))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        next(self._iterator)
        return self.value

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._iterator.close()
