"""NumPy's ufuncs, their options and their methods. This is also how ``ndarray + array`` arrives."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from clarion._array import copies, elementwise, fallback, ordering, selecting
from clarion._array.arguments import check_out
from clarion._array.reductions import deliver
from clarion._array.routines import moves, products, scans
from clarion._array.routines.basics import where as choose
from clarion._array.routines.combining import can_fold
from clarion._compiler.operations import UFUNCS
from clarion._core.dtypes import BOOL, FLOAT16
from clarion._engine.runtime import runtime_of
from clarion._engine.storage import Handle

if TYPE_CHECKING:
    from clarion._array.array import Array

_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "logical_and": "all",
    "logical_or": "any",
}


def dispatch(
    kind: type[Array], ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]
) -> Any:
    outs = options.get("out", ())
    outs = outs if isinstance(outs, tuple) else (outs,)
    for operand in (*inputs, *outs):
        if not isinstance(operand, Handle | np.ndarray) and hasattr(operand, "__array_ufunc__"):
            return NotImplemented
    name, result = ufunc.__name__, None
    is_ours = ufunc is getattr(np, name, None) and (name in UFUNCS or name == "matmul")
    if is_ours and method in _METHODS and not any(isinstance(x, np.ndarray) for x in outs):
        request = (_Ufunc(kind, name, [*inputs, *outs]), *inputs)
        own = options | {"out": outs[0]} if outs else options
        if own.keys() <= _OPTIONS[method]:
            result = _METHODS[method](*request, **own)
    if result is not None:
        return None if method == "at" else result
    label = f"numpy.{name}" if method == "__call__" else f"numpy.{name}.{method}"
    return fallback.on_host(kind, label, getattr(ufunc, method), inputs, options)


class _Ufunc:
    """Each method gives None, having done nothing, for what the device cannot do."""

    def __init__(self, kind: type[Array], name: str, operands: Sequence[Any]) -> None:
        self._kind, self._name = kind, name
        arrays = [each for each in operands if isinstance(each, Handle)]
        self._runtime = arrays[0]._storage.runtime if arrays else runtime_of()

    def _array(self, value: Any) -> Array:
        if isinstance(value, self._kind):
            return value
        return copies.from_host(self._kind, self._runtime, value)

    def call(
        self, *inputs: Any, out: Array | None = None, where: Any = True, dtype: Any = None
    ) -> Array | None:
        if dtype is not None:
            operands = [np.empty(0, x.dtype) if hasattr(x, "dtype") else x for x in inputs]
            if not all(isinstance(x, np.ndarray | int | float | complex) for x in operands):
                return None
            ufunc = getattr(np, self._name)
            types = [
                x.dtype if isinstance(x, np.ndarray) else BOOL if type(x) is bool else type(x)
                for x in operands
            ]
            wanted = (*[None] * len(types), self._runtime.dtype(dtype))
            loop = ufunc.resolve_dtypes((*types, None), signature=wanted)
            inputs = tuple(
                self._array(x).astype(each, copy=False) if hasattr(x, "dtype") else each.type(x)
                for x, each in zip(inputs, loop)
            )
        if self._name == "matmul":
            return (
                deliver(products.matmul(*map(self._array, inputs)), out) if where is True else None
            )
        if where is True:
            return elementwise.apply(self._kind, UFUNCS[self._name], inputs, out)
        if (
            mask := self._array(where if hasattr(where, "dtype") else np.asarray(where, BOOL))
        ).dtype is not BOOL:
            raise TypeError(f"where must be an array of bool, not of {mask.dtype}")
        if out is None:
            result = elementwise.apply(self._kind, UFUNCS[self._name], inputs)
            return choose(mask, result, result.dtype.type(0))
        check_out(out)
        result = elementwise.apply(self._kind, UFUNCS[self._name], inputs, copies.copy(out))
        return deliver(choose(mask, result, out), out)

    def outer(
        self, first: Any, second: Any, out: Array | None = None, dtype: Any = None
    ) -> Array | None:
        first, second = self._array(first), self._array(second)
        return self.call(first[(..., *[None] * second.ndim)], second, out=out, dtype=dtype)

    def reduce(
        self,
        array: Any,
        axis: Any = 0,
        dtype: Any = None,
        out: Array | None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Array | None:
        method = _REDUCTIONS.get(self._name)
        if method is None or (dtype is not None and method not in ("sum", "prod")):
            return None
        options = {"keepdims": keepdims} | ({} if dtype is None else {"dtype": dtype})
        options |= {"where": where} | ({} if initial is None else {"initial": initial})
        if method in ("any", "all") and initial is not None:
            return None
        return getattr(self._array(array), method)(axis, out=out, **options)  # type: ignore[no-any-return]

    def accumulate(
        self, array: Any, axis: int = 0, dtype: Any = None, out: Array | None = None
    ) -> Array | None:
        x = self._array(array)
        if (
            not x.ndim
            or axis is None
            or self._name == "subtract"
            or not can_fold(self._name, x.dtype)
        ):
            return None
        if self._name in ("add", "multiply"):
            return ordering.cumulative(self._name, x, axis, dtype, out)
        target = x.dtype if dtype is None else self._runtime.dtype(dtype)
        return deliver(scans.scan(self._name, *ordering.along(x, axis), target), out)

    def at(self, x: Any, key: Any, *operands: Any) -> Array | None:
        name = self._name
        if not (isinstance(x, self._kind) and len(operands) == 1 and can_fold(name, x.dtype)):
            return None
        (value,) = operands
        value = value if isinstance(value, int | float | complex) else self._array(value)
        # NumPy computes in the wider dtype, and narrows after each step.
        is_own_type = np.result_type(x.dtype, getattr(value, "dtype", value)) == x.dtype
        if not is_own_type or x.dtype is FLOAT16 or (x.dtype is BOOL and name == "subtract"):
            return None
        if not selecting.has_arrays(key):
            x[key] = elementwise.apply(self._kind, UFUNCS[name], (x[key], value))
            return x
        selecting.update(
            x,
            key,
            lambda chosen, _: moves.fold_at(
                name, chosen, selecting.values_for(x, value, len(chosen.shape))
            ),
        )
        return x


_METHODS: dict[str, Callable[..., Any]] = {
    "__call__": _Ufunc.call,
    "outer": _Ufunc.outer,
    "reduce": _Ufunc.reduce,
    "accumulate": _Ufunc.accumulate,
    "at": _Ufunc.at,
}
_OPTIONS = {
    name: inspect.signature(function).parameters.keys() for name, function in _METHODS.items()
}
