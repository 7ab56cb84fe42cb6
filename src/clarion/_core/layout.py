"""How an array's elements lie in memory."""

import math
import operator
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias

from clarion._core.dtypes import DType

Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = int | Sequence[int]
Axes: TypeAlias = int | Sequence[int] | None

MAX_DIMENSIONS = 64
_MAX_INTERNED = 1 << 14


def check_dimensions(ndim: int) -> None:
    if ndim > MAX_DIMENSIONS:
        raise ValueError(f"an array has at most {MAX_DIMENSIONS} dimensions, not {ndim}")


class Layout:
    """Shape, strides in bytes and dtype. Make one with :func:`layout_of`.

    Layouts are interned, so that caches can key on their identity. The table is bounded:
    one object always means equal layouts, but equal layouts may be two objects.
    """

    __slots__ = ("dtype", "is_scalar", "nbytes", "shape", "size", "strides", "writeable")

    def __init__(
        self, shape: Shape, strides: Shape, dtype: DType, writeable: bool, is_scalar: bool
    ) -> None:
        check_dimensions(len(shape))
        # NumPy's integers overflow, and would be found again under the equal key of Python's.
        self.shape = shape = tuple(map(operator.index, shape))
        self.strides = tuple(map(operator.index, strides))
        self.dtype = dtype
        self.writeable = writeable
        # True where NumPy would hand out an immutable scalar and not a 0-d array.
        self.is_scalar = is_scalar
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize
        # As in NumPy, the other extents of an empty array count: its strides are made of them.
        if (self.nbytes or math.prod(filter(None, shape)) * dtype.itemsize) >= 1 << 63:
            raise ValueError(f"array is too big: shape {shape} of {dtype} exceeds 2**63 bytes")

    def restrided(self, shape: Shape, strides: Shape) -> "Layout":
        """The layout of a view of the same elements."""
        return layout_of(shape, strides, self.dtype, self.writeable)

    def permuted(self, axes: Sequence[int]) -> "Layout":
        return _permuted(self, tuple(axes))

    def is_dense(self, order: Iterable[int]) -> bool:
        """Whether the elements lie without gaps, with the axes in ``order``, slowest first."""
        return _is_dense(self, tuple(order))


@lru_cache(maxsize=4096)
def _permuted(layout: Layout, axes: Shape) -> Layout:
    shape, strides = layout.shape, layout.strides
    return layout.restrided(tuple([shape[a] for a in axes]), tuple([strides[a] for a in axes]))


@lru_cache(maxsize=4096)
def _is_dense(layout: Layout, order: Shape) -> bool:
    expected = dense_strides(layout.shape, layout.dtype.itemsize, order)
    return layout.size == 0 or all(
        extent == 1 or stride == wanted
        for extent, stride, wanted in zip(layout.shape, layout.strides, expected)
    )


_interned: dict[tuple[Shape, Shape, DType, bool, bool], Layout] = {}


def layout_of(
    shape: Shape, strides: Shape, dtype: DType, writeable: bool = True, is_scalar: bool = False
) -> Layout:
    key = (shape, strides, dtype, writeable, is_scalar)
    layout = _interned.get(key)
    if layout is None:
        if len(_interned) >= _MAX_INTERNED:
            _interned.clear()
        layout = _interned[key] = Layout(*key)
    return layout


def dense_strides(shape: Shape, itemsize: int, order: Iterable[int] | None = None) -> Shape:
    strides = [0] * len(shape)
    step = itemsize
    for axis in reversed(range(len(shape)) if order is None else tuple(order)):
        strides[axis] = step
        step *= shape[axis] or 1
    return tuple(strides)


def reach(shape: Shape, strides: Shape) -> tuple[int, int]:
    """Where the lowest and the highest element start, from the first, in the strides' unit."""
    ends = [stride * (extent - 1) for extent, stride in zip(shape, strides)]
    return sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends)


def dense_layout(
    shape: Shape, dtype: DType, order: Iterable[int] | None = None, is_scalar: bool = False
) -> Layout:
    """The layout of a new array. ``order`` lists the axes, slowest first; the default is C's."""
    return _dense_layout(shape, dtype, order if order is None else tuple(order), is_scalar)


@lru_cache(maxsize=4096)
def _dense_layout(shape: Shape, dtype: DType, order: Shape | None, is_scalar: bool) -> Layout:
    return layout_of(shape, dense_strides(shape, dtype.itemsize, order), dtype, True, is_scalar)


def memory_order(ndim: int, all_strides: Sequence[Shape]) -> Shape:
    """The axes, slowest first, as these operands lie in memory: NumPy's order ``K``.

    A stride of zero has no say, and C order wins where the operands disagree.
    """
    if ndim < 2:
        return (0,) * ndim
    fastest_first: list[int] = []
    for axis in reversed(range(ndim)):
        place = len(fastest_first)
        for position in reversed(range(place)):
            other = fastest_first[position]
            votes = [abs(s[axis]) < abs(s[other]) for s in all_strides if s[axis] and s[other]]
            if not all(votes):
                break
            if votes:
                place = position
        fastest_first.insert(place, axis)
    return tuple(reversed(fastest_first))


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    if len(distinct := set(shapes) - {()}) <= 1:
        return distinct.pop() if distinct else ()
    ndim = max(map(len, shapes))
    result = [1] * ndim
    for shape in shapes:
        for axis, extent in enumerate(shape, ndim - len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent not in (1, result[axis]):
                listed = " ".join(map(str, shapes))
                raise ValueError(f"operands could not be broadcast together with shapes {listed}")
    return tuple(result)


def broadcast_strides(layout: Layout, shape: Shape) -> Shape:
    """The strides that read ``layout`` as an array of ``shape``: zero wherever it has extent 1."""
    added = len(shape) - len(layout.shape)
    if added >= 0 and layout.shape == shape[added:] and 1 not in layout.shape:
        return (0,) * added + layout.strides
    if added < 0 or any(have not in (1, want) for have, want in zip(layout.shape, shape[added:])):
        raise ValueError(
            f"could not broadcast input array from shape {layout.shape} into shape {shape}"
        )
    own = [0 if extent == 1 else stride for extent, stride in zip(layout.shape, layout.strides)]
    return (0,) * added + tuple(own)
