"""The reductions as methods of an array. Each has a function of the same name."""

from typing import Self

from numpy.typing import DTypeLike

from clarion._array import reductions
from clarion._array.arguments import Axes
from clarion._array.reductions import deliver
from clarion._engine.storage import Handle


class ReductionMethods(Handle):
    __slots__ = ()

    def sum(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Self | None = None,
        keepdims: bool = False,
    ) -> Self:
        """Add the elements along ``axis``, or all of them. Small integers widen to 64 bits."""
        dtype = reductions.dtype_for(self, dtype, out)
        return deliver(reductions.sum_or_prod("sum", self, axis, dtype, keepdims), out)

    def prod(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Self | None = None,
        keepdims: bool = False,
    ) -> Self:
        """Multiply the elements along ``axis``, or all of them. Small integers widen to 64 bits."""
        dtype = reductions.dtype_for(self, dtype, out)
        return deliver(reductions.sum_or_prod("prod", self, axis, dtype, keepdims), out)

    def mean(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Self | None = None,
        keepdims: bool = False,
    ) -> Self:
        """Average the elements along ``axis``, or all of them."""
        dtype = reductions.dtype_for(self, dtype, out, is_mean=True)
        return deliver(reductions.mean(self, axis, dtype, keepdims), out)

    def var(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Self | None = None,
        ddof: float = 0,
        keepdims: bool = False,
    ) -> Self:
        """The variance: the sum of squared deviations over the count less ``ddof``."""
        return deliver(reductions.var_or_std("var", self, axis, dtype, ddof, keepdims), out)

    def std(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Self | None = None,
        ddof: float = 0,
        keepdims: bool = False,
    ) -> Self:
        """The standard deviation: the square root of :meth:`var`."""
        return deliver(reductions.var_or_std("std", self, axis, dtype, ddof, keepdims), out)

    def min(self, axis: Axes = None, out: Self | None = None, keepdims: bool = False) -> Self:
        """The least element along ``axis``, or of all. Any NaN makes it NaN."""
        return deliver(reductions.min_or_max("min", self, axis, keepdims), out)

    def max(self, axis: Axes = None, out: Self | None = None, keepdims: bool = False) -> Self:
        """The greatest element along ``axis``, or of all. Any NaN makes it NaN."""
        return deliver(reductions.min_or_max("max", self, axis, keepdims), out)

    def any(self, axis: Axes = None, out: Self | None = None, keepdims: bool = False) -> Self:
        """Whether any element along ``axis``, or any at all, is not zero."""
        return deliver(reductions.any_or_all("max", self, axis, keepdims), out)

    def all(self, axis: Axes = None, out: Self | None = None, keepdims: bool = False) -> Self:
        """Whether no element along ``axis``, or none at all, is zero."""
        return deliver(reductions.any_or_all("min", self, axis, keepdims), out)

    def argmin(
        self, axis: int | None = None, out: Self | None = None, *, keepdims: bool = False
    ) -> Self:
        """The index of the first NaN, else of the first least element. Flat without ``axis``."""
        return deliver(reductions.argmin_or_argmax("argmin", self, axis, keepdims), out)

    def argmax(
        self, axis: int | None = None, out: Self | None = None, *, keepdims: bool = False
    ) -> Self:
        """The index of the first NaN, else of the first greatest element. Flat without ``axis``."""
        return deliver(reductions.argmin_or_argmax("argmax", self, axis, keepdims), out)
