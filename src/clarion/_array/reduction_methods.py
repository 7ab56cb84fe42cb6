"""The reductions as methods of an array. Each has a function of the same name."""

from typing import Any, Self

from numpy.typing import DTypeLike

from clarion._array import reductions
from clarion._array.arguments import Axes
from clarion._array.copies import A, as_mask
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


def _joined(name: str, result: A, initial: Any) -> A:
    if initial is None:
        return result
    return apply(type(result), UFUNCS[name], (result._layout.dtype.type(initial), result))


def _extreme(name: str, x: A, axis: Axes, keepdims: bool, initial: Any, where: Any) -> A:
    if initial is None and where is not True:
        raise ValueError(
            f"{name} has no identity, so to use a where mask one has to specify 'initial'"
        )
    start = None if initial is None else x._layout.dtype.type(initial)
    return _joined(
        f"{name}imum",
        reductions.reduce(name, _masked(x, where, start), axis, keepdims, start),
        start,
    )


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
        result = reductions.sum_or_prod("sum", _masked(self, where, 0), axis, dtype, keepdims)
        return deliver(_joined("add", result, initial), out)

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
        result = reductions.sum_or_prod("prod", _masked(self, where, 1), axis, dtype, keepdims)
        return deliver(_joined("multiply", result, initial), out)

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
        dtype = reductions.dtype_for(self, dtype, out, is_mean=True)
        return deliver(reductions.mean(self, axis, dtype, keepdims, _mask(self, where)), out)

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
        return deliver(reductions.var_or_std("var", self, axis, dtype, ddof, keepdims, mask), out)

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
        return deliver(reductions.var_or_std("std", self, axis, dtype, ddof, keepdims, mask), out)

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
        return deliver(_extreme("min", self, axis, keepdims, initial, where), out)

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
        return deliver(_extreme("max", self, axis, keepdims, initial, where), out)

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
        return deliver(reductions.argmin_or_argmax("argmin", self, axis, keepdims), out)

    @or_on_host
    def argmax(
        self, axis: int | None = None, out: Self | None = None, *, keepdims: bool = False
    ) -> Self:
        """The index of the first NaN, else of the first greatest element. Flat without ``axis``."""
        return deliver(reductions.argmin_or_argmax("argmax", self, axis, keepdims), out)
