"""The methods of NumPy's ``RandomState`` and ``Generator`` whose very numbers the device draws.

Each takes NumPy's object first. It checks all of its arguments before it takes any word, and leaves
to NumPy what is unusual or wrong, and single numbers.
"""

from __future__ import annotations

import functools
import math
import time
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from clarion._core.activity import tell, watchers
from clarion._core.dtypes import FLOAT32, FLOAT64, DType, canonical, is_supported
from clarion._core.errors import Unsupported
from clarion._core.layout import Shape
from clarion._numpy import elementwise as ew
from clarion._numpy.copies import deliver, from_host
from clarion._numpy.creation import empty
from clarion._numpy.ndarray import Array
from clarion._numpy.random import parameters as given
from clarion._numpy.random import sampling
from clarion._numpy.random.parameters import on_device
from clarion._numpy.random.streams import Stream, stream_of
from clarion._numpy.routines.basics import is_the_host
from clarion._runtime.runtime import runtime_of

_Method = Callable[..., Array]
OF_STATE: dict[str, _Method] = {}
OF_GENERATOR: dict[str, _Method] = {}


def _method(of_state: str = "", of_generator: str = "") -> Callable[[_Method], _Method]:
    def register(function: _Method) -> _Method:
        for name in of_state.split():
            OF_STATE[name] = _scheduled(getattr(np.random.RandomState, name), function)
        for name in of_generator.split():
            OF_GENERATOR[name] = _scheduled(getattr(np.random.Generator, name), function)
        return function

    return register


def _scheduled(theirs: Any, ours: _Method) -> _Method:
    """On a CPU, NumPy's own generator is faster than a kernel that looks ahead."""

    @functools.wraps(ours)
    def method(source: Any, /, *arguments: Any, **options: Any) -> Any:
        runtime, values = runtime_of(), (*arguments, *options.values())
        if not (is_the_host(runtime) and runtime.fp64) or Array in map(type, values):
            return ours(source, *arguments, **options)
        began = time.perf_counter_ns() if watchers else 0
        result = theirs(source, *arguments, **options)
        if began:
            tell("library", began)
        is_new = type(result) is np.ndarray and all(result is not each for each in values)
        return from_host(runtime, result) if is_new and is_supported(result.dtype) else result

    return method


def _is_legacy(source: Any) -> bool:
    return isinstance(source, np.random.RandomState)


def _stream(source: Any, needs_fp64: bool = True) -> Stream:
    if needs_fp64 and not runtime_of().fp64:
        raise Unsupported("NumPy draws in float64, which the device lacks")
    return stream_of(source._bit_generator if _is_legacy(source) else source.bit_generator)


def _shape(size: Any, *parameters: Any) -> Shape:
    if not (shape := given.shape_of(size, *parameters)):
        raise Unsupported("a single number is drawn on the host")
    return shape


def _reals(draw: Callable[[int, DType], Array], size: Any, dtype: Any, out: Any) -> Array:
    if (chosen := np.dtype(dtype)) not in (FLOAT32, FLOAT64):
        raise Unsupported(f"random reals are float32 or float64, not {chosen}")
    if out is not None:
        is_usual = isinstance(out, Array) and out.flags.writeable and out.flags.c_contiguous
        if not is_usual or out.dtype != chosen or (size is not None and _shape(size) != out.shape):
            raise Unsupported("out must be dense, and have the dtype and the size of the draw")
    shape = _shape(size if out is None else out.shape)
    return deliver(draw(math.prod(shape), canonical(chosen)).reshape(shape), out)


@_method(of_generator="random")
def _random(source: Any, /, size: Any = None, dtype: Any = FLOAT64, out: Any = None) -> Array:
    stream = _stream(source, np.dtype(dtype) == FLOAT64)
    return _reals(functools.partial(sampling.uniforms, stream), size, dtype, out)


@_method("random random_sample")
def _random_sample(source: Any, /, size: Any = None) -> Array:
    """Draw floats uniformly from 0 up to but excluding 1."""
    return _random(source, size)


@_method("rand")
def _rand(source: Any, /, *shape: int) -> Array:
    """Draw an array of this shape, uniformly from 0 up to but excluding 1."""
    return _random(source, shape)


@_method(of_generator="standard_normal")
def _ziggurat_normal(
    source: Any, /, size: Any = None, dtype: Any = FLOAT64, out: Any = None
) -> Array:
    stream = _stream(source)
    return _reals(lambda n, x: sampling.ziggurat(stream, n, "standard_normal", x), size, dtype, out)


@_method("standard_normal")
def _standard_normal(source: Any, /, size: Any = None) -> Array:
    """Draw from the normal distribution with mean 0 and standard deviation 1."""
    if not _is_legacy(source):
        return _ziggurat_normal(source, size)
    stream, out = _stream(source), empty(shape := _shape(size), FLOAT64).ravel()
    # The state keeps the second number of a pair, so NumPy has any half pair at either end.
    first = min(source.get_state(legacy=False)["has_gauss"], out.size)
    pairs, last = divmod(out.size - first, 2)
    if first:
        out[0] = np.random.RandomState.standard_normal(source)
    out[first : out.size - last] = sampling.polar_pairs(stream, pairs)
    if last:
        out[-1] = np.random.RandomState.standard_normal(source)
    return out.reshape(shape)


@_method("randn")
def _randn(source: Any, /, *shape: int) -> Array:
    """Draw an array of this shape from the standard normal distribution."""
    return _standard_normal(source, shape)


@_method("normal", "normal")
def _normal(source: Any, /, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Array:
    """Draw from the normal distribution with mean ``loc`` and standard deviation ``scale``."""
    loc, scale = given.real(loc), given.scale(scale, "scale")
    draws = _standard_normal(source, _shape(size, loc, scale))
    return ew.add(draws * on_device(scale), on_device(loc))


@_method("lognormal", "lognormal")
def _lognormal(source: Any, /, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Array:
    """Draw numbers whose logarithm is normal, with this mean and standard deviation."""
    return ew.exp(_normal(source, mean, given.scale(sigma, "sigma"), size))


@_method("uniform", "uniform")
def _uniform(source: Any, /, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Array:
    """Draw floats uniformly between ``low`` and ``high``."""
    _stream(source)
    low, span = given.low_and_span(low, high, may_fall=_is_legacy(source))
    return ew.add(_random(source, _shape(size, low, span)) * on_device(span), on_device(low))


@_method(of_generator="standard_exponential")
def _ziggurat_exponential(
    source: Any, /, size: Any = None, dtype: Any = FLOAT64, method: str = "zig", out: Any = None
) -> Array:
    if np.dtype(dtype) != FLOAT64 or method != "zig":
        # In float32, the last bit of an exponential would too often decide a rejection.
        raise Unsupported("the device has only the ziggurat of exponentials in float64")
    stream, name = _stream(source), "standard_exponential"
    return _reals(lambda n, x: sampling.ziggurat(stream, n, name, x), size, dtype, out)


@_method("standard_exponential")
def _standard_exponential(source: Any, /, size: Any = None) -> Array:
    """Draw from the exponential distribution with mean 1."""
    if _is_legacy(source):
        return -ew.log(1 - _random(source, size))
    return _ziggurat_exponential(source, size)


@_method("exponential", "exponential")
def _exponential(source: Any, /, scale: Any = 1.0, size: Any = None) -> Array:
    """Draw from the exponential distribution with mean ``scale``."""
    scale = given.scale(scale, "scale")
    return ew.multiply(_standard_exponential(source, _shape(size, scale)), on_device(scale))


@_method(of_generator="integers")
def _integers(
    source: Any,
    /,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = np.int64,
    endpoint: bool = False,
) -> Array:
    low, high = (0, low) if high is None else (low, high)
    stream, shape, chosen = _stream(source, needs_fp64=False), _shape(size), np.dtype(dtype)
    if np.ndim(low) or np.ndim(high) or chosen.kind not in "biu" or not chosen.isnative:
        raise Unsupported("the device draws integers between two numbers")
    low, last, chosen = int(low), int(high) - (not endpoint), canonical(chosen)
    least, most = (0, 1) if chosen.kind == "b" else (np.iinfo(chosen).min, np.iinfo(chosen).max)
    if not least <= low <= last <= most:
        raise Unsupported(f"there are no integers of {chosen} from {low} to {last}")
    offsets = sampling.up_to(stream, math.prod(shape), last - low, chosen, _is_legacy(source))
    return ew.add(offsets, low % (1 << 8 * chosen.itemsize)).astype(chosen).reshape(shape)


@_method("randint")
def _randint(
    source: Any, /, low: Any, high: Any = None, size: Any = None, dtype: Any = int
) -> Array:
    """Draw integers uniformly from ``low`` up to but excluding ``high``, or from 0 to ``low``."""
    return _integers(source, low, high, size, "long" if dtype is int else dtype)


def _of_global_state(name: str) -> _Method:
    """NumPy's functions are the methods of one ``RandomState``."""
    method = types.MethodType(OF_STATE[name], vars(np.random)[name].__self__)

    @functools.wraps(method)
    def function(*arguments: Any, **options: Any) -> Array:
        return method(*arguments, **options)  # type: ignore[no-any-return]

    function.__name__ = name
    return function


exponential, lognormal, normal, rand, randint, randn = map(
    _of_global_state, ("exponential", "lognormal", "normal", "rand", "randint", "randn")
)
random, random_sample, standard_exponential, standard_normal, uniform = map(
    _of_global_state,
    ("random", "random_sample", "standard_exponential", "standard_normal", "uniform"),
)
