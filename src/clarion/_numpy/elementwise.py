"""The elementwise functions, under the standard's names and NumPy's. They broadcast and fuse."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache, partial, wraps
from typing import Any, Protocol, TypeVar, cast, overload

import numpy as np
from numpy.typing import DTypeLike

from clarion._compiler.operations import CAST, UFUNCS, WHERE
from clarion._core import dtypes
from clarion._core.layout import Axes, dense_layout, layout_of
from clarion._native import record_plain
from clarion._numpy import dispatch, fallback, selections
from clarion._numpy.arguments import is_weak, promoted
from clarion._numpy.copies import as_dtype, copy, view
from clarion._numpy.creation import as_array, asarray
from clarion._numpy.dispatch import or_on_host
from clarion._numpy.manipulation import broadcast_to
from clarion._numpy.ndarray import Array, add_methods
from clarion._numpy.recording import DEVICE_NUMBERS, apply, as_operand, dtype_of
from clarion._numpy.recording import ufunc as _ufunc

_Result = TypeVar("_Result", covariant=True)
_ABSENT: Any = object()
_PLAIN = DEVICE_NUMBERS | {Array}
_ATTRIBUTES = ("identity", "nargs", "nin", "nout", "ntypes", "resolve_dtypes", "signature", "types")
# For each method of a ufunc, the operands and the options that may be given by position.
_PARAMETERS = {
    "reduce": (["array"], ["axis", "dtype", "out", "keepdims", "initial", "where"]),
    "accumulate": (["array"], ["axis", "dtype", "out"]),
    "reduceat": (["array", "indices"], ["axis", "dtype", "out"]),
    "outer": ([], []),
    "at": ([], []),
}


class _Ufunc(Protocol):
    """The methods of a ufunc, as type checkers, editors and ``help()`` see them."""

    def reduce(
        self,
        array: Any,
        axis: Axes = 0,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        keepdims: bool = False,
        initial: Any = ...,
        where: Any = True,
    ) -> Array:
        """Combine the elements along an axis.

        It runs on the device for ``add``, ``multiply``, ``minimum``, ``maximum``, ``fmin``,
        ``fmax``, ``logical_and`` and ``logical_or``, and otherwise through the host fallback.
        """

    def accumulate(
        self, array: Any, axis: int = 0, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> Array:
        """The running results along an axis, on the device or else through the host fallback."""

    def reduceat(
        self,
        array: Any,
        indices: Any,
        axis: int = 0,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
    ) -> Array:
        """Combine each run of elements that starts at one of the indices.

        It runs on the device for ``add``, ``multiply``, ``minimum`` and ``maximum`` with ascending
        indices and no ``dtype`` or ``out``, and otherwise through the host fallback.
        """

    def outer(self, A: Any, B: Any, /, **options: Any) -> Array:
        """Apply the function to every pair of elements from ``A`` and ``B``, on the device."""

    def at(self, a: Any, indices: Any, b: Any = ..., /) -> None:
        """Update ``a[indices]`` in place, once for each time that an index occurs.

        It runs on the device where it can, as for ``add``, and otherwise through the host fallback.
        """


class Unary(_Ufunc, Protocol[_Result]):
    def __call__(self, x: Any, /, out: Any = None, **options: Any) -> _Result:
        """Apply the function to each element. ``where=`` and ``dtype=`` are among the options."""


class Binary(_Ufunc, Protocol[_Result]):
    def __call__(self, x1: Any, x2: Any, /, out: Any = None, **options: Any) -> _Result:
        """Apply the function to ``x1`` and ``x2``, which broadcast. It takes a ufunc's options."""


def public_unary(function: Callable[[Any], _Result]) -> Unary[_Result]:
    """Give a function the type of its public form, which :func:`composite` makes.

    The function itself is unchanged, so code inside Clarion must pass it only its operands.
    """
    return cast(Unary[_Result], function)


def public_binary(function: Callable[[Any, Any], _Result]) -> Binary[_Result]:
    """As :func:`public_unary`, for a function of two operands."""
    return cast(Binary[_Result], function)


@cache
def _signature_of(method: str) -> inspect.Signature:
    return inspect.signature(partial(getattr(_Ufunc, method), None))


def like_ufunc(function: Any, ufunc: np.ufunc) -> Any:
    """Give a function the methods and attributes of a ufunc."""
    function.__name__ = function.__qualname__ = ufunc.__name__
    for name in _PARAMETERS:
        method = partial(_method, ufunc, name)
        vars(method).update(
            __doc__=getattr(_Ufunc, name).__doc__, __signature__=_signature_of(name)
        )
        setattr(function, name, method)
    for name in _ATTRIBUTES:
        setattr(function, name, getattr(ufunc, name))
    return function


def _described(function: Any, name: str, doc: str) -> Any:
    function.__doc__ = doc
    return like_ufunc(function, getattr(np, name))


def composite(ufunc: np.ufunc, ours: Callable[..., Any]) -> Any:
    """The public form of a ufunc that is made of other operations."""

    @wraps(ours)
    def function(*arguments: Any, **options: Any) -> Any:
        if len(arguments) < ufunc.nin or len(arguments) > ufunc.nargs - ("out" in options):
            raise TypeError(f"{ufunc.__name__} takes {ufunc.nin} operands, not {len(arguments)}")
        if outs := arguments[ufunc.nin :]:
            options["out"] = outs if ufunc.nout > 1 else outs[0]
        return _dispatched(ufunc, "__call__", arguments[: ufunc.nin], options)

    own = inspect.signature(ours)
    out = inspect.Parameter("out", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None)
    rest = inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)
    parameters = sorted([*own.parameters.values(), out, rest], key=lambda each: each.kind)
    vars(function)["__signature__"] = own.replace(parameters=parameters)
    return like_ufunc(function, ufunc)


def _method(ufunc: np.ufunc, method: str, /, *arguments: Any, **options: Any) -> Any:
    operands, others = _PARAMETERS[method]
    if not others:
        return _dispatched(ufunc, method, arguments, options)
    named = dict(zip((*operands, *others), arguments))
    if len(named) < len(arguments) or named.keys() & options:
        raise TypeError(f"{ufunc.__name__}.{method} was given too many arguments, or one twice")
    if missing := [name for name in operands if name not in named | options]:
        raise TypeError(f"{ufunc.__name__}.{method} lacks the argument {missing[0]!r}")
    named |= options
    return _dispatched(ufunc, method, [named.pop(name) for name in operands], named)


def _dispatched(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]
) -> Any:
    if options.get("out") is ...:
        # This asks for an array even where there are no axes.
        return fallback.mapped(_dispatched(ufunc, method, inputs, options | {"out": None}), asarray)
    options = {name: value for name, value in options.items() if name != "out" or value is not None}
    result = dispatch.call_ufunc(ufunc, method, inputs, options)
    return getattr(ufunc, method)(*inputs, **options) if result is NotImplemented else result


def _general(name: str) -> Callable[..., Any]:
    """Return what serves a ufunc's call if the native core cannot record it as it is."""
    operation, ufunc = UFUNCS[name], getattr(np, name)

    def on_arrays(*inputs: Any) -> Array:
        return apply(operation, inputs)

    def function(inputs: tuple[Any, ...], out: Any, options: dict[str, Any]) -> Any:
        if not options and out is None and any(map(selections.is_selected, inputs)):
            result = selections.mapped(on_arrays, inputs, name == "power")
            if result is not None:
                return result
        if (
            options
            or not (out is None or type(out) is Array)
            or not _PLAIN.issuperset(map(type, inputs))
        ):
            return _dispatched(ufunc, "__call__", inputs, options | {"out": out})
        return apply(operation, inputs, out)

    return function


def _unary(name: str, doc: str) -> Unary[Array]:
    operation, general = UFUNCS[name], _general(name)

    def function(x: Any, /, out: Array | None = None, **options: Any) -> Any:
        result = None if options else record_plain(operation, (x,), out)
        return general((x,), out, options) if result is None else result

    return _described(function, name, doc)  # type: ignore[no-any-return]


def _binary(name: str, doc: str) -> Binary[Array]:
    operation, general = UFUNCS[name], _general(name)
    # A power depends on the values of its operands.
    is_plain = name != "power"

    def function(x1: Any, x2: Any, /, out: Array | None = None, **options: Any) -> Any:
        result = record_plain(operation, (x1, x2), out) if is_plain and not options else None
        return general((x1, x2), out, options) if result is None else result

    return _described(function, name, doc)  # type: ignore[no-any-return]


abs = absolute = _unary("absolute", "The magnitude of each element.")
acos = arccos = _unary("arccos", "The inverse cosine of each element.")
acosh = arccosh = _unary("arccosh", "The inverse hyperbolic cosine of each element.")
asin = arcsin = _unary("arcsin", "The inverse sine of each element.")
asinh = arcsinh = _unary("arcsinh", "The inverse hyperbolic sine of each element.")
atan = arctan = _unary("arctan", "The inverse tangent of each element.")
atanh = arctanh = _unary("arctanh", "The inverse hyperbolic tangent of each element.")
bitwise_invert = invert = _unary("invert", "The bitwise complement of each element.")
cbrt = _unary("cbrt", "The cube root of each element.")
ceil = _unary("ceil", "The ceiling of each element.")
conj = conjugate = _unary("conjugate", "The complex conjugate of each element.")
cos = _unary("cos", "The cosine of each element.")
cosh = _unary("cosh", "The hyperbolic cosine of each element.")
exp = _unary("exp", "The exponential of each element.")
exp2 = _unary("exp2", "Two to the power of each element.")
expm1 = _unary("expm1", "``exp(x) - 1``, accurate for small ``x``.")
floor = _unary("floor", "The floor of each element.")
isfinite = _unary("isfinite", "Whether each element is finite.")
isinf = _unary("isinf", "Whether each element is infinite.")
isnan = _unary("isnan", "Whether each element is NaN.")
log = _unary("log", "The natural logarithm of each element.")
log10 = _unary("log10", "The base-10 logarithm of each element.")
log1p = _unary("log1p", "``log(1 + x)``, accurate for small ``x``.")
log2 = _unary("log2", "The base-2 logarithm of each element.")
logical_not = _unary("logical_not", "The logical negation of each element.")
negative = _unary("negative", "The negative of each element.")
positive = _unary("positive", "A copy of each element.")
reciprocal = _unary("reciprocal", "The reciprocal of each element.")
rint = _unary("rint", "The nearest whole number, ties to even.")
sign = _unary("sign", "The sign of each element.")
signbit = _unary("signbit", "The sign bit of each element.")
sin = _unary("sin", "The sine of each element.")
sinh = _unary("sinh", "The hyperbolic sine of each element.")
sqrt = _unary("sqrt", "The square root of each element.")
square = _unary("square", "The square of each element.")
tan = _unary("tan", "The tangent of each element.")
tanh = _unary("tanh", "The hyperbolic tangent of each element.")
trunc = _unary("trunc", "The integer part of each element.")

add = _binary("add", "``x1 + x2``.")
atan2 = arctan2 = _binary("arctan2", "The angle of the point ``(x2, x1)``.")
bitwise_and = _binary("bitwise_and", "``x1 & x2``.")
bitwise_left_shift = left_shift = _binary("left_shift", "``x1 << x2``.")
bitwise_or = _binary("bitwise_or", "``x1 | x2``.")
bitwise_right_shift = right_shift = _binary("right_shift", "``x1 >> x2``.")
bitwise_xor = _binary("bitwise_xor", "``x1 ^ x2``.")
copysign = _binary("copysign", "The magnitude of ``x1`` with the sign of ``x2``.")
divide = true_divide = _binary("divide", "``x1 / x2``.")
equal = _binary("equal", "``x1 == x2``.")
floor_divide = _binary("floor_divide", "``x1 // x2``, rounded towards minus infinity.")
greater = _binary("greater", "``x1 > x2``.")
greater_equal = _binary("greater_equal", "``x1 >= x2``.")
hypot = _binary("hypot", "``sqrt(x1**2 + x2**2)``, without overflow on the way.")
less = _binary("less", "``x1 < x2``.")
less_equal = _binary("less_equal", "``x1 <= x2``.")
logaddexp = _binary("logaddexp", "``log(exp(x1) + exp(x2))``, without overflow on the way.")
logical_and = _binary("logical_and", "Whether both are not zero.")
logical_or = _binary("logical_or", "Whether either is not zero.")
logical_xor = _binary("logical_xor", "Whether exactly one is not zero.")
maximum = _binary("maximum", "The greater of each pair, or NaN if either is.")
minimum = _binary("minimum", "The lesser of each pair, or NaN if either is.")
multiply = _binary("multiply", "``x1 * x2``.")
nextafter = _binary("nextafter", "The next number after ``x1`` in the direction of ``x2``.")
not_equal = _binary("not_equal", "``x1 != x2``.")
pow = power = _binary("power", "``x1 ** x2``.")
remainder = mod = _binary("remainder", "``x1 % x2``, which has the sign of ``x2``.")
subtract = _binary("subtract", "``x1 - x2``.")


def clip(
    x: Any,
    /,
    min: Any = None,
    max: Any = None,
    out: Array | None = None,
    *,
    a_min: Any = None,
    a_max: Any = None,
) -> Array:
    """Limit the elements to a range. ``a_min`` and ``a_max`` are other names for the bounds."""
    if a_min is None and a_max is None:
        return asarray(x).clip(min, max, out)
    if (min is not None and a_min is not None) or max is not None:
        raise ValueError("give each bound once: as min and max, or as a_min and a_max")
    return asarray(x).clip(a_min if min is None else min, a_max, out)


@overload
def where(condition: Any, /) -> tuple[Array, ...]: ...
@overload
def where(condition: Any, x1: Any, x2: Any, /) -> Array: ...
def where(condition: Any, x1: Any = _ABSENT, x2: Any = _ABSENT, /) -> Array | tuple[Array, ...]:
    """``x1`` where the condition holds, and ``x2`` elsewhere. Without them, :func:`nonzero`."""
    if x1 is x2 is _ABSENT:
        return asarray(condition).nonzero()
    if x1 is _ABSENT or x2 is _ABSENT:
        raise ValueError("either both or neither of x and y should be given")
    return apply(WHERE, (condition, x1, x2))


def _clip(x: Array, /, min: Any = None, max: Any = None, out: Array | None = None) -> Array:
    lowest, highest = min, max
    dtype = x._layout.dtype
    if dtype.kind in "iu":
        # A Python int beyond the dtype's range clips nothing.
        if type(lowest) is int and lowest <= np.iinfo(dtype).min:
            lowest = None
        if type(highest) is int and highest >= np.iinfo(dtype).max:
            highest = None
    if lowest is None and highest is None:
        return _ufunc("positive", x, out=out)
    if lowest is None:
        return _ufunc("minimum", x, highest, out=out)
    if highest is None:
        return _ufunc("maximum", x, lowest, out=out)
    if dtype.kind != "f" or not {type(lowest), type(highest)} <= {int, float}:
        # All three are promoted together: neither bound is rounded to a narrower dtype first.
        runtime = x._storage.runtime
        lowest, highest = (as_operand(runtime, each) for each in (lowest, highest))
        kinds = [each if is_weak(each) else dtype_of(each) for each in (lowest, highest)]
        x = as_dtype(x, promoted(runtime, dtype, *kinds))
    if x._layout.dtype.kind == "c":
        return _bounded("minimum", _bounded("maximum", x, lowest), highest, out)
    return _ufunc("minimum", _ufunc("maximum", x, lowest), highest, out=out)


def _bounded(name: str, x: Array, bound: Any, out: Array | None = None) -> Array:
    """Apply one bound of a complex clip. As in NumPy, the real parts decide first, NaN or not."""
    bound = as_dtype(bound, x._layout.dtype) if isinstance(bound, Array) else bound
    is_inside = _ufunc("greater" if name == "maximum" else "less", x.real, bound.real)
    return _ufunc(name, x, apply(WHERE, (is_inside, x, bound)), out=out)


def real(x: Any, /) -> Array:
    """A view of the real parts."""
    return _part(as_array(x), is_imaginary=False)


def imag(x: Any, /) -> Array:
    """A view of the imaginary parts, or read-only zeros if the dtype is not complex."""
    return _part(as_array(x), is_imaginary=True)


def _set_real(self: Array, value: Any) -> None:
    self.real[...] = value


def _set_imag(self: Array, value: Any) -> None:
    if self.dtype.kind != "c":
        raise TypeError(f"an array of {self.dtype} has no imaginary part to set")
    self.imag[...] = value


def _part(x: Array, is_imaginary: bool) -> Array:
    """The real or imaginary part: a view, as in NumPy."""
    layout, tape = x._layout, x._storage.runtime.current.tape
    dtype = dtypes.component(layout.dtype)
    if layout.dtype.kind != "c":
        if not is_imaginary:
            return x
        zero = tape.record(Array, CAST, (0,), dense_layout((), dtype, is_scalar=True))
        return zero if layout.is_scalar else broadcast_to(zero, layout.shape)
    parts = layout_of(layout.shape, layout.strides, dtype, layout.writeable)
    result = view(x, parts, is_imaginary * dtype.itemsize)
    return copy(result, is_scalar=True) if layout.is_scalar else result


def _conjugate(self: Array) -> Array:
    return conjugate(self) if self.dtype.kind == "c" else self


add_methods(
    conjugate=_conjugate,
    conj=_conjugate,
    clip=or_on_host(_clip),
    real=property(real, _set_real),
    imag=property(imag, _set_imag),
)
