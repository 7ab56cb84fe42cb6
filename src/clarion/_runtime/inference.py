"""What an operation gives for operands of these layouts, by NumPy's rules, wherever they lie."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from clarion._compiler.instructions import POSITION_SLOT, View
from clarion._compiler.operations import ARG_REDUCTIONS, CAST, POSITION, WHERE, Operation
from clarion._compiler.schedule.gaps import is_worth_swapping
from clarion._core import dtypes
from clarion._core.dtypes import INT64, DType
from clarion._core.layout import (
    Layout,
    Shape,
    broadcast_shape,
    broadcast_strides,
    dense_layout,
    dense_strides,
    memory_order,
)
from clarion._runtime.scalars import Converter, converter, operand_type


class Reduce(NamedTuple):
    """Where a reduction's result goes: a new array without these axes, or with them at 1."""

    axes: Shape
    keepdims: bool


class Outcome(NamedTuple):
    layout: Layout
    """Of the new result, or of the view that is written."""
    shape: Shape
    dtypes: tuple[DType, ...]
    strides: tuple[Shape, ...]
    """Over the shape: each operand's, which for a number are empty, then the result's."""
    axes: Shape
    converters: tuple[tuple[int, Converter], ...]
    positions: tuple[View, ...]
    """One more operand, for an operation that needs its elements' positions."""
    swappable_bytes: int


@lru_cache(maxsize=4096)
def outcome_of(
    operation: Operation,
    destination: Layout | Reduce | tuple[Layout, int] | None,
    forms: tuple[Layout | type, ...],
    fp64: bool,
) -> Outcome:
    """An operand's form is its layout, or a number's type. A write's destination is a layout
    with the size of its storage.
    """
    layouts = [form for form in forms if isinstance(form, Layout)]
    kinds = tuple([form.dtype.char if isinstance(form, Layout) else form for form in forms])
    loop = _loop(operation, kinds, fp64)
    shape = broadcast_shape([layout.shape for layout in layouts])
    axes: Shape = ()
    swappable_bytes = 0
    if destination is None:
        order = memory_order(len(shape), [broadcast_strides(x, shape) for x in layouts])
        # NumPy's ufuncs give a scalar in place of a 0-d array, but its `where` does not.
        layout = dense_layout(shape, loop[-1], order, not shape and operation is not WHERE)
    elif isinstance(destination, Layout):
        layout, shape = destination, destination.shape
    elif isinstance(destination, Reduce):
        axes = destination.axes
        # A matrix product is in C order, whatever its operands are in.
        source = layouts[0].restrided(shape, (0,) * len(shape)) if layouts[1:] else layouts[0]
        layout, spread = _reduced(operation, source, destination, loop[-1])
    else:
        layout, storage_bytes = destination
        _check_output(operation, loop[-1], shape, layout)
        swappable_bytes = storage_bytes if is_worth_swapping(layout, storage_bytes) else 0
        shape = layout.shape
    strides = [broadcast_strides(x, shape) if isinstance(x, Layout) else () for x in forms]
    strides.append(spread if isinstance(destination, Reduce) else broadcast_strides(layout, shape))

    converters: list[tuple[int, Converter]] = []
    if len(layouts) < len(forms):
        loop = (layout.dtype,) * 2 if operation is CAST else loop
        converters = [
            (place, converter(form, loop[place]))
            for place, form in enumerate(forms)
            if not isinstance(form, Layout)
        ]
    positions: tuple[View, ...] = ()
    if operation is POSITION or operation.name in ARG_REDUCTIONS:
        positions, loop = (_positions(shape, axes or tuple(range(len(shape)))),), (*loop, INT64)
    return Outcome(
        layout, shape, loop, tuple(strides), axes, tuple(converters), positions, swappable_bytes
    )


@lru_cache(maxsize=1024)
def _loop(operation: Operation, kinds: tuple[Any, ...], fp64: bool) -> tuple[DType, ...]:
    """An array's dtype is given by its character, since float64 would equal Python's float."""
    types = [dtypes.canonical(x) if isinstance(x, str) else operand_type(x) for x in kinds]
    return tuple([dtypes.narrowed(dtype, fp64) for dtype in operation.resolve(types)])


def _check_output(operation: Operation, dtype: DType, shape: Shape, out: Layout) -> None:
    if not out.writeable:
        raise ValueError("assignment destination is read-only")
    if operation is CAST:
        return
    if dtype is not out.dtype and not np.can_cast(dtype, out.dtype, "same_kind"):
        raise TypeError(
            f"Cannot cast ufunc {operation.name!r} output from {dtype!r} to {out.dtype!r} "
            "with casting rule 'same_kind'"
        )
    if broadcast_shape([shape, out.shape]) != out.shape:
        raise ValueError(
            f"non-broadcastable output operand with shape {out.shape} "
            f"doesn't match the broadcast shape {broadcast_shape([shape, out.shape])}"
        )


def _reduced(
    operation: Operation, source: Layout, how: Reduce, dtype: DType
) -> tuple[Layout, Shape]:
    """The layout of the result, and its strides over the shape of the source."""
    ndim = len(source.shape)
    shape = tuple([1 if axis in how.axes else n for axis, n in enumerate(source.shape)])
    # NumPy's positions are in C order, whatever the source's is.
    models = [] if operation.name in ARG_REDUCTIONS else [broadcast_strides(source, source.shape)]
    full = dense_layout(shape, dtype, memory_order(ndim, models))
    kept = [axis for axis in range(ndim) if how.keepdims or axis not in how.axes]
    layout = full.permuted(kept) if kept else dense_layout((), dtype, is_scalar=True)
    return layout, broadcast_strides(full, source.shape)


def _positions(shape: Shape, axes: Shape) -> View:
    """Each element's index in C order among these axes."""
    counted = tuple([n if axis in axes else 1 for axis, n in enumerate(shape)])
    strides = dense_strides(counted, INT64.itemsize)
    return View(POSITION_SLOT, INT64, 0, tuple([s * (n > 1) for n, s in zip(counted, strides)]))
