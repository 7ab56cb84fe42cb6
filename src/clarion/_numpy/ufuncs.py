"""The options and methods of NumPy's ufuncs, such as ``where=`` and ``add.at``."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clarion._compiler.operations import COMPARISONS, UFUNCS
from clarion._core.dtypes import BOOL, FLOAT16, DType
from clarion._numpy import advanced_indexing, copies, recording
from clarion._numpy.arguments import SINCE_NUMPY_2_6, along, check_out, is_weak
from clarion._numpy.copies import deliver
from clarion._numpy.dispatch import OURS, UFUNC_METHODS
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import positions
from clarion._numpy.recording import where as choose
from clarion._numpy.reductions import accumulator
from clarion._numpy.routines import moves
from clarion._numpy.routines.combining import can_fold
from clarion._numpy.running_totals import accumulate
from clarion._runtime.runtime import runtime_of

_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "logical_and": "all",
    "logical_or": "any",
}


def _fits(number: Any, dtype: DType) -> bool:
    if dtype.kind in "iu":
        return bool(np.iinfo(dtype).min <= number <= np.iinfo(dtype).max)
    info, size = np.finfo(dtype), abs(number)
    return bool(float(info.tiny) <= size <= float(info.max) or not 0 < size < math.inf)


class _Ufunc:
    """Each method gives None, having done nothing, for what the device cannot do."""

    def __init__(self, name: str, operands: Sequence[Any]) -> None:
        self._name, self._has_two_results = name, getattr(np, name).nout > 1
        arrays = [each for each in operands if isinstance(each, Array)]
        self._runtime = arrays[0]._storage.runtime if arrays else runtime_of()

    def _array(self, value: Any) -> Array:
        if isinstance(value, Array):
            return value
        return copies.from_host(self._runtime, value)

    def _cast(self, value: Any, dtype: DType) -> Any:
        if hasattr(value, "dtype"):
            return self._array(value).astype(dtype, copy=False)
        # A Python int must fit, even in a cast that may drop an imaginary part.
        return np.asarray(value).astype(dtype)[()] if type(value) is complex else dtype.type(value)

    def _apply(self, inputs: Sequence[Any], out: Array | None, casting: str) -> Array:
        if self._name in UFUNCS and (out is None or casting == "same_kind"):
            return recording.apply(UFUNCS[self._name], inputs, out)
        if self._name in UFUNCS:
            result = recording.apply(UFUNCS[self._name], inputs)
        else:
            result = OURS[getattr(np, self._name)](*inputs)
        if out is None:
            return result
        check_out(out)
        if result.ndim > out.ndim or (self._name == "matmul" and result.shape != out.shape):
            raise ValueError(f"out has shape {out.shape}, not {result.shape}")
        out[...] = result.astype(out.dtype, casting=casting, copy=False)  # type: ignore[arg-type]
        return out

    def call(
        self,
        *inputs: Any,
        out: Array | None = None,
        where: Any = True,
        dtype: Any = None,
        casting: Any = "same_kind",
    ) -> Array | None:
        is_plain = out is None and dtype is None and where is True
        if casting not in ("same_kind", "unsafe") or (self._has_two_results and not is_plain):
            return None
        if dtype is not None:
            inputs = tuple(self._array(x) if isinstance(x, list | tuple) else x for x in inputs)
            operands = [np.empty(0, x.dtype) if hasattr(x, "dtype") else x for x in inputs]
            if not all(isinstance(x, np.ndarray | int | float | complex) for x in operands):
                return None
            ufunc = getattr(np, self._name)
            types = [
                x.dtype if isinstance(x, np.ndarray) else BOOL if type(x) is bool else type(x)
                for x in operands
            ]
            wanted = (*[None] * len(types), self._runtime.dtype(dtype))
            loop = ufunc.resolve_dtypes((*types, None), signature=wanted, casting=casting)
            # A comparison's dtype is only its result's, and it takes Python's integers of any size.
            if self._name not in COMPARISONS:
                inputs = tuple(map(self._cast, inputs, loop))
        if where is True:
            return self._apply(inputs, out, casting)
        if self._name == "matmul":
            return None
        mask = copies.as_mask(self._runtime, where)
        if self._name == "power" and not is_weak(inputs[1]):
            # A negative exponent that is masked out is no error.
            exponent = self._array(inputs[1])
            inputs = (
                inputs[0],
                choose(mask, exponent, 0) if exponent.dtype.kind == "i" else exponent,
            )
        if out is None:
            result = self._apply(inputs, None, casting)
            return choose(mask, result, result.dtype.type(0))
        check_out(out)
        result = self._apply(inputs, copies.copy(out), casting)
        return deliver(choose(mask, result, out), out)

    def outer(
        self, first: Any, second: Any, out: Array | None = None, dtype: Any = None
    ) -> Array | None:
        if self._name == "matmul":
            return None
        if SINCE_NUMPY_2_6 and (is_weak(first) or is_weak(second)):
            return self.call(first, second, out=out, dtype=dtype)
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
        if self._name in ("fmax", "fmin") and dtype is initial is None and where is True:
            passing_nan = OURS[np.nanmax if self._name == "fmax" else np.nanmin]
            return passing_nan(self._array(array), axis, out, keepdims)  # type: ignore[no-any-return]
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
            or not hasattr(axis, "__index__")
            or self._name == "subtract"
            or not can_fold(self._name, x.dtype)
        ):
            return None
        if dtype is not None and not can_fold(self._name, np.dtype(dtype)):
            return None
        if isinstance(out, Array) and not can_fold(self._name, out.dtype):
            return None
        return accumulate(self._name, x, axis, dtype, out)

    def reduceat(self, array: Any, indices: Any, axis: int = 0) -> Array | None:
        x, starts = self._array(array), self._array(indices)
        if self._name not in ("add", "multiply", "maximum", "minimum") or starts.ndim != 1:
            return None
        if not (x.ndim and starts.size and starts.dtype.kind == "i" and hasattr(axis, "__index__")):
            return None
        x, axis = along(x, axis)
        if self._name in ("add", "multiply"):
            x = x.astype(accumulator(x, None), copy=False)
        if x.dtype is FLOAT16 or not can_fold(self._name, x.dtype):
            return None
        rows = x.swapaxes(0, axis)
        if ((starts < 0) | (starts >= len(rows))).any() or (starts[1:] < starts[:-1]).any():
            return None
        # Each run begins with its first row. The others are folded into it, or into a spare one.
        places = positions(x, len(rows))
        runs = starts.searchsorted(places, "right") - 1
        runs = choose((runs < 0) | (starts[runs] == places), len(starts), runs)
        result = rows[starts[positions(x, len(starts) + 1) % len(starts)]]
        self.at(result, runs, rows)
        return result[:-1].swapaxes(0, axis).copy()

    def at(self, x: Any, key: Any, *operands: Any) -> Array | None:
        name = self._name
        if not (isinstance(x, Array) and len(operands) == 1 and can_fold(name, x.dtype)):
            return None
        (value,) = operands
        value = value if is_weak(value) else self._array(value)
        # NumPy computes in the wider dtype, and narrows after each step.
        is_own_type = np.result_type(x.dtype, getattr(value, "dtype", value)) == x.dtype
        if is_own_type and is_weak(value):
            # Here Python's numbers count as 64 bits wide, so one that does not fit is no error.
            is_own_type = _fits(value, x.dtype)
        if not is_own_type or x.dtype is FLOAT16 or (x.dtype is BOOL and name == "subtract"):
            return None
        if not advanced_indexing.has_arrays(key):
            x[key] = recording.apply(UFUNCS[name], (x[key], value))
            return x
        if name == "add" and advanced_indexing.added_by_index(x, key, value):
            return x
        advanced_indexing.update(
            x,
            key,
            lambda chosen, _: moves.fold_at(
                name, chosen, advanced_indexing.values_for(x, value, len(chosen.shape))
            ),
        )
        return x


def _register(name: str, method: Callable[..., Any]) -> None:
    options = inspect.signature(method).parameters.keys()

    def on_device(ufunc: np.ufunc, inputs: Sequence[Any], given: dict[str, Any]) -> Any:
        if not given.keys() <= options:
            return None
        return method(_Ufunc(ufunc.__name__, [*inputs, given.get("out")]), *inputs, **given)

    UFUNC_METHODS[name] = on_device


_register("__call__", _Ufunc.call)
for _name in ("outer", "reduce", "accumulate", "reduceat", "at"):
    _register(_name, getattr(_Ufunc, _name))
