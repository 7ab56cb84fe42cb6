"""NumPy's functions, methods and operators that the device has, and what each costs NumPy."""

import inspect
import math
import operator
import os
from collections.abc import Callable
from enum import Enum
from typing import Any

import numpy as np

from clarion import fft, linalg, random  # noqa: F401  # They add their functions to `published`.
from clarion._core.errors import Unsupported
from clarion._native.drop_in import OPERATORS, Function, Growth
from clarion._numpy.copies import inverse
from clarion._numpy.dispatch import name_of
from clarion._numpy.namespace import published
from clarion._numpy.ndarray import Array
from clarion._numpy.random.numpys_draws import OF_GENERATOR, OF_STATE

# NumPy's nanoseconds for one multiplication in a product or a factorisation, using all cores.
_BLAS = 0.06 / min(max(os.cpu_count() or 2, 2), 16)


class Family(Enum):
    """Kinds of work. Within one kind, the device's speed-up is about the same."""

    FUSED = "fused"
    TRANSCENDENTAL = "transcendental"
    JOINING = "joining"
    INDEXED = "indexed"
    # On a CPU, the device calls the same BLAS, sort or FFT as NumPy.
    TUNED = "tuned"


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _each(names: str, *values: Any) -> dict[str, Any]:
    return dict.fromkeys(names.split(), values)


# Each cost is one core's nanoseconds for eight bytes. It need only be right within a factor of two.
_USUAL = (Family.FUSED, 1.0, Growth.LINEAR)
_COSTS = {
    **_each("empty empty_like zeros", Family.FUSED, 0.1, Growth.LINEAR),
    **_each("sum mean max min amax amin any all argmax argmin", Family.FUSED, 0.5, Growth.LINEAR),
    **_each(
        "lt le eq ne gt ge less less_equal equal not_equal greater greater_equal isnan isfinite",
        Family.FUSED, 0.4, Growth.LINEAR,
    ),
    **_each(
        "concatenate stack hstack vstack dstack column_stack append block roll pad tile flatten",
        Family.JOINING, 1.0, Growth.LINEAR,
    ),
    **_each("where clip sqrt gradient cross nan_to_num", Family.FUSED, 2.0, Growth.LINEAR),
    **_each("std var isclose allclose select polyval einsum", Family.FUSED, 3.0, Growth.LINEAR),
    **_each(
        "exp exp2 expm1 log log2 log10 log1p tanh sinh cosh tan arcsin arccos arctan arctan2 cbrt "
        "arcsinh arccosh arctanh",
        Family.TRANSCENDENTAL, 2.5, Growth.LINEAR,
    ),
    **_each(
        "sin cos sinc hypot logaddexp float_power angle mod remainder fmod floordiv floor_divide",
        Family.TRANSCENDENTAL, 10.0, Growth.LINEAR,
    ),
    **_each(
        "getitem setitem take put take_along_axis put_along_axis compress extract nonzero argwhere "
        "flatnonzero cumsum cumprod accumulate bincount repeat delete insert convolve correlate",
        Family.INDEXED, 2.5, Growth.LINEAR,
    ),
    **_each(
        "histogram digitize searchsorted interp at reduceat", Family.INDEXED, 10.0, Growth.LINEAR
    ),
    **_each(
        "nanquantile nanpercentile "
        "sort median quantile percentile nanmedian fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 "
        "irfft2 fftn ifftn rfftn irfftn",
        Family.TUNED, 0.5, Growth.SORTING,
    ),
    **_each(
        "argsort lexsort unique unique_all unique_counts unique_inverse isin union1d intersect1d "
        "setdiff1d",
        Family.TUNED, 2.0, Growth.SORTING,
    ),
    **_each(
        "matmul dot vdot inner tensordot multi_dot cov corrcoef",
        Family.TUNED, _BLAS, Growth.PRODUCT,
    ),
    **_each(
        "solve inv cholesky det slogdet matrix_power tensorinv tensorsolve",
        Family.TUNED, _BLAS, Growth.FACTOR,
    ),
    # Their work grows with the matrix's shorter side, which is assumed to be a few dozen.
    **_each(
        "qr eigvalsh svdvals lstsq pinv matrix_rank cond polyfit", Family.TUNED, 2.0, Growth.SORTING
    ),
    **_each("rand random random_sample uniform randint integers", Family.TUNED, 5.0, Growth.LINEAR),
    **_each(
        "randn normal standard_normal lognormal exponential standard_exponential",
        Family.TUNED, 15.0, Growth.LINEAR,
    ),
    **_each("histogram2d histogramdd gcd lcm i0", Family.INDEXED, 40.0, Growth.LINEAR),
}  # fmt: skip

_VIEWS = _names("""
    T array array_split asanyarray asarray asarray_chkfinite ascontiguousarray asfortranarray astype
    atleast_1d atleast_2d atleast_3d broadcast_to can_cast common_type conj conjugate diagonal
    dsplit expand_dims flip fliplr flipud hsplit imag iscomplexobj isfortran isrealobj mT
    matrix_transpose moveaxis ndim ravel real real_if_close require reshape result_type rollaxis
    rot90 shape size sliding_window_view split squeeze swapaxes transpose trim_zeros unstack view
    vsplit
""")
_WRITE_THEIR_FIRST = _names("""
    assign at copyto fill fill_diagonal place put put_along_axis putmask setitem
""")
_WAIT = _names("""
    argwhere bincount compress extract flatnonzero histogram histogram2d histogramdd nonzero
""")
_NEED_C_ORDER = _names("""
    accumulate append block choose column_stack concatenate cumprod cumsum delete dstack getitem
    hstack insert irfft irfft2 irfftn pad piecewise roll sort stack take_along_axis vstack
""")
_INDEX = _names("assign getitem put setitem take")

# For these the device would give other signs, numbers, types or orders of ties, or there is nothing
# to compute.
_LEFT_TO_NUMPY = _names("""
    argpartition as_strided broadcast_arrays broadcast_shapes default_rng eigh from_dlpack
    frombuffer fromfunction isdtype isscalar iterable load may_share_memory partition save savez
    shares_memory svd unique_values
""")
# Before NumPy 2.3 this gives a Python int.
if isinstance(np.count_nonzero([]), int):
    _LEFT_TO_NUMPY |= {"count_nonzero"}
_METHODS = _names("""
    all any argmax argmin argsort astype clip compress conj conjugate copy cumprod cumsum diagonal
    dot fill flatten max mean min nonzero prod put ravel repeat reshape round searchsorted sort
    squeeze std sum swapaxes take trace transpose var view
""")
_PROPERTIES = ("T", "mT", "real", "imag")
_UFUNC_METHODS = ("accumulate", "at", "outer", "reduce", "reduceat")
_COMMUTING = ("add", "mul")


def _described(key: str, name: str, on_host: Callable[..., Any], on_device: Any) -> Function:
    function = Function(name, on_host, on_device)
    function.family, function.cost, function.growth = _COSTS.get(key, _USUAL)
    function.may_view = key in _VIEWS and not isinstance(on_host, np.ufunc)
    function.waits, function.is_indexing = key in _WAIT, key in _INDEX
    function.needs_c_order = key in _NEED_C_ORDER
    if key in _WRITE_THEIR_FIRST:
        function.written = 0
    elif isinstance(on_host, np.ufunc):
        function.written = on_host.nin
    return function


def functions() -> dict[Any, Function]:
    """Return the functions that the device has, keyed by NumPy's function."""
    found = {}
    for theirs, ours in published.items():
        if (key := theirs.__name__) in _LEFT_TO_NUMPY:
            continue
        name = name_of(theirs)
        found[theirs] = _described(key, name, theirs, _OVERRIDES.get(key, ours))
        for method in _UFUNC_METHODS if isinstance(theirs, np.ufunc) else ():
            pair = getattr(theirs, method), getattr(ours, method)
            found[pair[0]] = _described(method, f"{name}.{method}", *pair)
    return found


def methods() -> dict[str, Function]:
    """Return the array methods, and the properties that give views, keyed by name."""
    pairs: dict[str, tuple[Any, Any]] = {
        name: (getattr(np.ndarray, name), _OVERRIDES.get(name) or getattr(Array, name))
        for name in _METHODS
    }
    pairs |= {name: (operator.attrgetter(name),) * 2 for name in _PROPERTIES}
    found = {name: _described(name, f"ndarray.{name}", *pair) for name, pair in pairs.items()}
    found["sort"].written = 0
    return found


def draws() -> dict[tuple[type, str], Function]:
    """Return the random draws, keyed by NumPy's class and the name of its method."""
    found: dict[tuple[type, str], Function] = {}
    for kind, table in ((np.random.RandomState, OF_STATE), (np.random.Generator, OF_GENERATOR)):
        for name, ours in table.items():
            label = f"numpy.random.{'' if table is OF_STATE else 'Generator.'}{name}"
            found[kind, name] = function = _described(name, label, getattr(kind, name), ours)
            function.size_of = _size_of_draw([*inspect.signature(ours).parameters])
    return found


def _size_of_draw(parameters: list[str]) -> Callable[[tuple[Any, ...], Any], int]:
    """Return a function that gives a draw's size, or 0 if the size is not a plain shape.

    With it, even the first call of a draw can be placed by cost.
    """
    place = parameters.index("size") if "size" in parameters else None

    def size_of(arguments: tuple[Any, ...], options: Any) -> int:
        if place is None:
            size: Any = arguments[1:]
        else:
            size = arguments[place] if place < len(arguments) else (options or {}).get("size")
        shape = size if type(size) in (tuple, list) else (size,)
        is_plain = shape and all(isinstance(x, int | np.integer) and x >= 0 for x in shape)
        return min(math.prod(map(int, shape)), 1 << 48) if is_plain else 0

    return size_of


def _windows(*arguments: Any, **options: Any) -> Any:
    if options.get("writeable"):
        raise Unsupported("a view that overlaps itself is read-only on the device")
    return published[np.lib.stride_tricks.sliding_window_view](*arguments, **options)


def _argsort(a: Array, axis: Any = -1, kind: Any = None, order: Any = None, **options: Any) -> Any:
    """``argsort`` that refuses ties in an unstable sort, which NumPy orders its own way."""
    if not isinstance(a, Array):
        raise Unsupported("NumPy sorts a list")
    result = published[np.argsort](a, axis=axis, kind=kind, order=order, **options)
    if kind in ("stable", "mergesort") or options.get("stable") or result.size < 2:
        return result
    values, axis = (a.ravel(), 0) if axis is None else (a, axis)
    ordered = published[np.take_along_axis](values, result, axis).swapaxes(axis, -1)
    left, right = ordered[..., :-1], ordered[..., 1:]
    if ((left == right) | ((left != left) & (right != right))).any():
        raise Unsupported("the order of ties would not be NumPy's")
    return result


_OVERRIDES: dict[str, Callable[..., Any]] = {
    "argsort": _argsort,
    "sliding_window_view": _windows,
}


def _gathered(x: Array, key: Any) -> Array:
    """Return ``x[key]`` in NumPy's layout, where the index arrays' axes are outermost."""
    result, entries = x[key], key if type(key) is tuple else (key,)
    is_basic = [each is None or each is Ellipsis or type(each) is slice for each in entries]
    advanced = [place for place, basic in enumerate(is_basic) if not basic]
    if not advanced[0] or advanced[-1] - advanced[0] >= len(advanced):
        return result
    taken = sum(np.ndim(each) if _is_mask(each) else each is not None for each in entries)
    # The ellipsis was counted as one axis. Without one, the remaining axes follow the key's.
    rest = x.ndim - taken + any(each is Ellipsis for each in entries)
    axes = [rest if each is Ellipsis else 1 for each, basic in zip(entries, is_basic) if basic]
    before = sum(axes[: advanced[0]])
    stop = result.ndim - sum(axes[advanced[0] :]) - rest * all(x is not Ellipsis for x in entries)
    order = (*range(before, stop), *range(before), *range(stop, result.ndim))
    return result.transpose(order).copy().transpose(inverse(order))


def _is_mask(entry: Any) -> bool:
    is_array = isinstance(entry, Array | np.ndarray | list | bool | np.bool)
    return is_array and (entry if hasattr(entry, "dtype") else np.asarray(entry)).dtype == bool


def operators() -> list[Function]:
    found = []
    for name in OPERATORS:
        call = getattr(operator, "setitem" if name == "assign" else name)
        is_in_place = name[0] == "i" and name != "invert"
        function = _described(
            name[is_in_place:], f"operator.{name}", call, _gathered if name == "getitem" else call
        )
        if is_in_place:
            function.written = 0
        elif name in ("add", "sub", "mul", "truediv"):
            function.in_place, function.commutes = getattr(operator, f"i{name}"), name in _COMMUTING
        found.append(function)
    return found
