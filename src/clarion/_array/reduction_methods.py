"""The reductions as methods of an array. Each has a function of the same name."""

from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from clarion._array import reductions
from clarion._array.arguments import Axes
from clarion._array.copies import A, as_dtype, as_mask
from clarion._array.elementwise import apply
from clarion._array.function_protocol import or_on_host
from clarion._array.reductions import deliver
from clarion._array.views import broadcast_to
from clarion._compiler.operations import UFUNCS
from clarion._engine.storage import Handle


def _mask(x: A, where: Any) -> A | None:
    if where is True:
        return None
    return broadcast_to(as_mask(type(x), x._storage.runtime, where), x._layout.shape)


def _masked(x: A, where: Any, otherwise: Any) -> A:
    return x if where is True else reductions.masked(x, _mask(x, where), otherwise)


def _extreme(
    name: str, x: A, axis: Axes, out: A | None, keepdims: bool, initial: Any, where: Any
) -> A:
    if initial is None:
        if where is not True:
            raise ValueError(
                f"{name} has no identity, so to use a where mask one has to specify 'initial'"
            )
        return deliver(reductions.reduce(name, x, axis, keepdims), out)
    x = x if out is None else as_dtype(x, reductions.dtype_for(x, None, out))
    start = reductions.as_initial(initial, x._layout.dtype)
    result = reductions.reduce(name, _masked(x, where, start), axis, keepdims, start)
    return deliver(apply(type(x), UFUNCS[f"{name}imum"], (start, result)), out)


def _position(name: str, x: A, axis: int | None, out: A | None, keepdims: bool) -> A:
    result = reductions.reduce(name, x, reductions.one_axis(axis), keepdims)
    if isinstance(out, Handle) and not np.can_cast(out._layout.dtype, np.intp):
        raise TypeError(
            f"out must have a dtype that casts safely to int64, not {out._layout.dtype}"
        )
    return deliver(result, out)


class ReductionMethods(Handle):
    __slots__ = ()

    @or_on_host
    def sum(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Self | None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Self:
        """Add the elements along ``axis``, or all of them. Small integers widen to 64 bits."""
        dtype = reductions.dtype_for(self, dtype, out)
        terms = _masked(self, where, 0)
        return deliver(reductions.sum_or_prod("sum", terms, axis, dtype, keepdims, initial), out)

    @or_on_host
    def prod(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Self | None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Self:
        """Multiply the elements along ``axis``, or all of them. Small integers widen to 64 bits."""
        dtype = reductions.dtype_for(self, dtype, out)
        factors = _masked(self, where, 1)
        return deliver(reductions.sum_or_prod("prod", factors, axis, dtype, keepdims, initial), out)

    @or_on_host
    def mean(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Self | None = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Self:
        """Average the elements along ``axis``, or all of them."""
        return reductions.mean(self, axis, dtype, out, keepdims, _mask(self, where))

    @or_on_host
    def var(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Self | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Self:
        """The variance: the sum of squared deviations over the count less ``ddof``."""
        mask = _mask(self, where)
        return reductions.var_or_std("var", self, axis, dtype, out, ddof, keepdims, mask)

    @or_on_host
    def std(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Self | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Self:
        """The standard deviation: the square root of :meth:`var`."""
        mask = _mask(self, where)
        return reductions.var_or_std("std", self, axis, dtype, out, ddof, keepdims, mask)

    @or_on_host
    def min(
        self,
        axis: Axes = None,
        out: Self | None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Self:
        """The least element along ``axis``, or of all. Any NaN makes it NaN."""
        return _extreme("min", self, axis, out, keepdims, initial, where)

    @or_on_host
    def max(
        self,
        axis: Axes = None,
        out: Self | None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Self:
        """The greatest element along ``axis``, or of all. Any NaN makes it NaN."""
        return _extreme("max", self, axis, out, keepdims, initial, where)

    @or_on_host
    def any(
        self,
        axis: Axes = None,
        out: Self | None = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Self:
        """Whether any element along ``axis``, or any at all, is not zero."""
        return deliver(reductions.any_or_all("max", _masked(self, where, 0), axis, keepdims), out)

    @or_on_host
    def all(
        self,
        axis: Axes = None,
        out: Self | None = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Self:
        """Whether no element along ``axis``, or none at all, is zero."""
        return deliver(reductions.any_or_all("min", _masked(self, where, 1), axis, keepdims), out)

    @or_on_host
    def argmin(
        self, axis: int | None = None, out: Self | None = None, *, keepdims: bool = False
    ) -> Self:
        """The index of the first NaN, else of the first least element. Flat without ``axis``."""
        return _position("argmin", self, axis, out, keepdims)

    @or_on_host
    def argmax(
        self, axis: int | None = None, out: Self | None = None, *, keepdims: bool = False
    ) -> Self:
        """The index of the first NaN, else of the first greatest element. Flat without ``axis``."""
        return _position("argmax", self, axis, out, keepdims)
