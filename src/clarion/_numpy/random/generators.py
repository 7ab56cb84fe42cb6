"""A generator whose numbers are elementwise functions of their positions, and so fuse."""

from __future__ import annotations

import math
import operator
from contextlib import nullcontext
from functools import update_wrapper
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarion._compiler.operations import Operation
from clarion._compiler.templates import Templates
from clarion._core.callsite import warn
from clarion._core.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType, is_supported
from clarion._core.layout import Shape
from clarion._numpy import dispatch, fallback, notes
from clarion._numpy import elementwise as ew
from clarion._numpy.advanced_indexing import take_in_range
from clarion._numpy.arguments import (
    as_axis,
    as_device_dtype,
    as_shape,
    check_out,
    on_axis,
    promoted,
)
from clarion._numpy.comparisons import allclose
from clarion._numpy.copies import deliver, scalar_if_0d
from clarion._numpy.creation import as_arrays, as_integers, asarray, chosen_dtype, zeros
from clarion._numpy.decompositions import eigh, svd
from clarion._numpy.formulas import formula
from clarion._numpy.joining import concatenate
from clarion._numpy.linear_algebra import cholesky
from clarion._numpy.ndarray import Array
from clarion._numpy.random import bit_generators
from clarion._numpy.random import parameters as given
from clarion._numpy.random.bit_generators import Philox
from clarion._numpy.random.numpys_draws import OF_GENERATOR
from clarion._numpy.random.parameters import check, on_device, shape_of
from clarion._numpy.random.streams import STREAM_TYPES
from clarion._numpy.ranges import arange
from clarion._numpy.recording import apply
from clarion._numpy.routines import scans
from clarion._numpy.sets import unique
from clarion._numpy.sorting import argsort, searchsorted, sort
from clarion._runtime.runtime import runtime_of

# Typed as Any, since the base's methods return NumPy's arrays and the overrides do not.
_Base: Any = np.random.Generator
_FILE = Templates(__package__, "generators.cl")
# For each distribution, the sections that it needs before its own.
_REALS = "one_real reals"
# For each distribution, the sections that it builds on.
_HELPERS = {
    "bits": "",
    "below": "",
    **dict.fromkeys(["uniform", "exponential", "normal"], _REALS),
    **dict.fromkeys(["gamma", "beta"], f"{_REALS} attempts gaussian gammas"),
    **dict.fromkeys(["poisson", "binomial"], f"{_REALS} attempts counts"),
}
# The sections with which a CPU draws eight numbers at once.
_AS_VECTORS = {
    **{name: name for name in ("uniform", "exponential", "normal")},
    "gamma": "gaussian eight_gammas",
    "poisson": "eight_poissons",
}
_OWN_STREAM = "From :func:`default_rng`, it runs on the device, and its numbers are not NumPy's."
_SAME_STREAM = "With NumPy's ``PCG64`` or ``MT19937``, it gives NumPy's numbers on the device."
_STREAM_ON_HOST = "With NumPy's ``PCG64`` or ``MT19937``, it runs in NumPy, as a host fallback."
_LARGEST_MEAN = 2.0**63 - 10 * 2.0**31.5


def _operation(name: str, dtype: DType, parameters: int) -> Operation:
    """The elementwise operation for a distribution, which computes in ``dtype``."""
    loop = [UINT64, UINT64, *[dtype] * parameters, INT64 if "counts" in _HELPERS[name] else dtype]
    if name == "binomial":
        loop[2] = INT64
    wide = f"eight_lanes philox reals {_AS_VECTORS[name]}" if name in _AS_VECTORS else ""
    return formula(_FILE, f"one_lane philox {_HELPERS[name]} {name}", dtype, *loop, wide=wide)


def _population(a: Any) -> int:
    try:
        return operator.index(a)
    except TypeError:
        raise ValueError(f"a must be a sequence or an integer, not {a!r}") from None


def _as_array(values: Any) -> Any:
    """Convert to an array, leaving host data on the host. A list gets the device's dtype."""
    if isinstance(values, Array | np.ndarray):
        return values
    array = np.asarray(values)
    is_numbers = array.ndim and is_supported(array.dtype)
    return array.astype(promoted(runtime_of(), array.dtype), copy=False) if is_numbers else array


def _is_small_part(wanted: int, count: int) -> bool:
    """Whether a sample is worth taking without a pass over the whole population."""
    return count > 1 << 17 and wanted <= count // 8


def _taken(values: Any, chosen: Array, axis: int) -> Any:
    axis = as_axis(axis, values.ndim)
    if not is_supported(values.dtype):
        return np.take(values, chosen.get(), axis)
    if isinstance(values, np.ndarray) and _is_small_part(chosen.size, values.shape[axis]):
        # Only the sample is uploaded.
        return scalar_if_0d(asarray(values[on_axis(axis, chosen.get())]))
    return take_in_range(as_arrays(values, chosen)[0], chosen, axis)


def _square_root(cov: Array, method: str) -> Array:
    if method == "cholesky":
        return cholesky(cov)
    values, vectors = eigh(cov) if method == "eigh" else svd(cov)[1::-1]
    return ew.multiply(vectors, ew.sqrt(abs(values)))


def default_rng(seed: Any = None) -> Generator:
    """Make a random :class:`Generator`, from any seed that NumPy takes.

    Its numbers are Clarion's own: for the same seed, they differ from NumPy's.
    """
    if isinstance(seed, Generator):
        return seed
    generator = Generator(seed)
    generator._has_numpys_stream = False
    return generator


class Generator(_Base):  # type: ignore[misc]
    """A random generator that draws on the current device. Make one with :func:`default_rng`.

    ``Generator(numpy.random.PCG64(seed))``, or with ``MT19937``, gives NumPy's own numbers.
    Each method says whether it runs on the device or through the host fallback.

    Every draw depends only on the state of ``bit_generator``, which can be saved and restored. As
    in NumPy, a bit generator that is given as the seed is shared, not copied.
    """

    __module__ = "clarion.random"

    def __init__(self, seed: Any = None) -> None:
        seed = fallback.mapped(seed, lambda x: x.tolist() if isinstance(x, Array) else x)
        bits = np.random.default_rng(seed).bit_generator
        has_state = isinstance(seed, np.random.BitGenerator | _Base | np.random.RandomState)
        super().__init__(bits if has_state else Philox.seeded_by(bits))
        self._given_state = bits.state if has_state else None
        self._has_numpys_stream = type(seed) in STREAM_TYPES

    def __reduce__(self) -> tuple[Any, ...]:
        if self._has_numpys_stream:
            return Generator, (self.bit_generator,)
        return _over, (self.bit_generator, self._given_state)

    def spawn(self, n_children: int) -> list[Any]:
        """Make generators that are independent of this one and of each other."""
        if self._has_numpys_stream:
            return [Generator(each) for each in self.bit_generator.spawn(n_children)]
        children = bit_generators.children(self.bit_generator, n_children, self._given_state)
        return [_over(each) for each in children]

    def _draw(self, name: str, dtype: DType, shape: Shape, *more: Any) -> Array:
        """Draw from the named distribution, computing in ``dtype``. ``more`` has its parameters."""
        positions = arange(count := math.prod(shape)).reshape(shape)
        first, key, next_key = bit_generators.reserve(self.bit_generator, count)
        counters = positions + (first if first < 2**63 else first - 2**64)
        keys = key if next_key is None else ew.where(counters < 0, key, next_key)
        return apply(_operation(name, dtype, len(more)), (counters, keys, *more))

    def _reals(self, name: str, size: Any, dtype: DTypeLike | None, out: Array | None) -> Array:
        chosen = chosen_dtype(runtime_of(), dtype)
        if chosen not in (FLOAT32, FLOAT64):
            raise TypeError(f"random reals are float32 or float64, not {chosen}")
        if out is None:
            return self._draw(name, chosen, shape_of(size))
        check_out(out)
        if not (out.flags.writeable and out.flags.forc):
            raise ValueError("out must be contiguous and writeable")
        if out.dtype is not chosen:
            raise TypeError(f"out has dtype {out.dtype}, and the numbers are {chosen}: pass dtype=")
        if size is not None and as_shape(size) != out.shape:
            raise ValueError(f"size {size} must match the shape of out, {out.shape}")
        return deliver(self._draw(name, chosen, out.shape), out)

    def random(
        self, size: Any = None, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> Array:
        """Draw floats uniformly from 0 up to but excluding 1."""
        return self._reals("uniform", size, dtype, out)

    def standard_normal(
        self, size: Any = None, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> Array:
        """Draw from the normal distribution with mean 0 and standard deviation 1."""
        return self._reals("normal", size, dtype, out)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Array:
        """Draw floats uniformly between ``low`` and ``high``."""
        low, span = given.low_and_span(low, high)
        return ew.add(self.random(shape_of(size, low, span)) * on_device(span), on_device(low))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Array:
        """Draw from the normal distribution with mean ``loc`` and standard deviation ``scale``."""
        loc, scale = given.real(loc), given.scale(scale, "scale")
        draws = self.standard_normal(shape_of(size, loc, scale))
        return ew.add(draws * on_device(scale), on_device(loc))

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Array:
        """Draw from the exponential distribution with mean ``scale``."""
        scale = given.scale(scale, "scale")
        return ew.multiply(self.standard_exponential(shape_of(size, scale)), on_device(scale))

    def standard_exponential(self, size: Any = None, dtype: DTypeLike | None = None) -> Array:
        """Draw from the exponential distribution with mean 1."""
        return self._reals("exponential", size, dtype, None)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Array:
        """Draw numbers whose logarithm is normal, with this mean and standard deviation."""
        return ew.exp(self.normal(mean, sigma, size))

    def _with_parameters(self, name: str, size: Any, *parameters: Any) -> Array:
        shape, dtype = shape_of(size, *parameters), chosen_dtype(runtime_of(), None)
        return self._draw(name, dtype, shape, *map(on_device, parameters))

    def standard_gamma(self, shape: Any, size: Any = None) -> Array:
        """Draw from the gamma distribution with this shape parameter and a scale of 1."""
        return self._with_parameters("gamma", size, given.scale(shape, "shape"))

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Array:
        """Draw from the gamma distribution with these shape and scale parameters."""
        shape, scale = given.scale(shape, "shape"), given.scale(scale, "scale")
        draws = self._with_parameters("gamma", shape_of(size, shape, scale), shape)
        return ew.multiply(draws, on_device(scale))

    def chisquare(self, df: Any, size: Any = None) -> Array:
        """Draw from the chi-square distribution with ``df`` degrees of freedom."""
        return self._with_parameters("gamma", size, given.positive(df, "df") / 2) * 2

    def beta(self, a: Any, b: Any, size: Any = None) -> Array:
        """Draw from the beta distribution with the shape parameters ``a`` and ``b``."""
        return self._with_parameters("beta", size, given.positive(a, "a"), given.positive(b, "b"))

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Array:
        """Draw counts from the Poisson distribution with mean ``lam``."""
        return self._with_parameters("poisson", size, given.within(lam, _LARGEST_MEAN, "lam"))

    def binomial(self, n: Any, p: Any, size: Any = None) -> Array:
        """Draw the number of successes in ``n`` trials, each with the probability ``p``."""
        trials, p = as_integers(n, "n", "safe"), given.within(p, 1, "p")
        check(trials < 0, "n < 0")
        shape, dtype = shape_of(size, trials, p), chosen_dtype(runtime_of(), None)
        return self._draw("binomial", dtype, shape, trials, on_device(p))

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Any = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Array:
        """Draw normal vectors, along a last axis, with this mean and covariance matrix."""
        if method not in ("svd", "eigh", "cholesky"):
            raise ValueError(f"method must be 'svd', 'eigh' or 'cholesky', not {method!r}")
        if check_valid not in ("warn", "raise", "ignore"):
            raise ValueError(f"check_valid is 'warn', 'raise' or 'ignore', not {check_valid!r}")
        mean, cov = (asarray(on_device(given.real(each))) for each in (mean, cov))
        if mean.ndim != 1 or cov.shape != mean.shape * 2:
            raise ValueError(f"a mean of shape {mean.shape} and a cov of {cov.shape} do not agree")
        factor = _square_root(cov, method)
        if check_valid != "ignore" and method != "cholesky":
            rounding = abs(cov).max(initial=0) * (8 * len(cov) * float(np.finfo(cov.dtype).eps))
            if not allclose(factor @ factor.T, cov, tol, rounding + tol):
                message = "covariance is not symmetric positive-semidefinite."
                check(check_valid == "raise", message)
                warn(message, RuntimeWarning)
        return ew.add(self.standard_normal((*shape_of(size), len(cov))) @ factor.T, mean)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: DTypeLike = INT64,
        endpoint: bool = False,
    ) -> Array:
        """Draw integers uniformly from ``low`` up to ``high``, or from 0 up to ``low``.

        The upper bound is excluded unless ``endpoint`` is true.
        """
        target = as_device_dtype(runtime_of(), dtype)
        if target.kind not in "biu":
            raise TypeError(f"random integers cannot have the dtype {target}")
        if size is not None and 0 in as_shape(size):
            return zeros(size, target)
        low, high = map(given.bound, (0, low) if high is None else (low, high))
        shape = shape_of(size, low, high)
        start, span = given.start_and_span(low, high, bool(endpoint), target)
        return ew.add(self._draw("below", UINT64, shape, span), start).astype(target)

    def _order(self, count: int) -> Array:
        return argsort(self._draw("bits", UINT64, (count,)))

    def permutation(self, x: Any, axis: int = 0) -> Any:
        """A shuffled copy along an axis, or a shuffled ``arange(x)``."""
        is_scalar = isinstance(x, Array) and x._layout.is_scalar
        if isinstance(x, int | np.integer) or (is_scalar and x.dtype.kind in "iu"):
            return self._order(max(operator.index(x), 0))
        values = _as_array(x)
        count = values.shape[as_axis(axis, values.ndim)]
        with values.device if isinstance(values, Array) else nullcontext():
            return _taken(values, self._order(count), axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Shuffle an array along an axis, or a list, in place."""
        count = len(x)
        if isinstance(x, Array):
            x[...] = self.permutation(x, axis)
        elif isinstance(x, np.ndarray):
            x[...] = np.take(x, self._order(x.shape[as_axis(axis, x.ndim)]).get(), axis)
        elif axis:
            raise NotImplementedError("the axis of shuffle is for arrays, not for a list")
        else:
            for place, item in enumerate([x[n] for n in self._order(count).tolist()]):
                x[place] = item

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        """Draw samples along an axis of ``a``, or from ``arange(a)``, with probabilities ``p``.

        They always come in random order, even with ``shuffle=False``.
        """
        values, shape = _as_array(a), shape_of(size)
        count, wanted = values.shape[axis] if values.ndim else _population(a), math.prod(shape)
        check(count <= 0 < wanted, "a must be positive or not empty, unless no samples are taken")
        check(not replace and wanted > count, "the sample is larger than the population")
        if p is not None:
            p = given.probabilities(p, count, 0 if replace else wanted)
        if not replace:
            chosen = self._distinct(count, wanted, p).reshape(shape)
            chosen = chosen[()] if size is None else chosen
        elif p is None:
            chosen = self.integers(count, size=size)
        else:
            ends = p.cumsum()
            if ends.dtype is FLOAT32:
                # Rounding in a parallel sum must not give a share to a probability of zero.
                ends = scans.scan("maximum", ew.where(p > 0, ends, 0), 0, FLOAT32)
            chosen = searchsorted(ends / ends[-1], self.random(size), "right")
        return _taken(values, chosen, axis) if values.ndim else chosen

    def _distinct(self, count: int, wanted: int, p: Array | None) -> Array:
        """``wanted`` different numbers below ``count``, in random order."""
        if p is not None:
            # Take the smallest exponential waiting times. Capping them keeps a tiny p ahead of 0.
            times = ew.minimum(self.exponential(size=count) / p, np.finfo(p.dtype).max)
            return argsort(ew.where(p > 0, times, math.inf))[:wanted]
        if not _is_small_part(wanted, count):
            return self._order(count)[:wanted]
        chosen = zeros(0, INT64)
        while (missing := wanted - chosen.size) > 0:
            # Draw about twice as many spare numbers as will be repeats, and drop the repeats.
            drawn = self.integers(count, size=missing + missing * wanted // count + 8)
            chosen = concatenate([chosen, drawn])
            chosen = take_in_range(chosen, sort(unique(chosen, return_index=True)[1])[:wanted])
        return chosen


def _over(bits: np.random.BitGenerator, given_state: Any = None) -> Generator:
    generator = default_rng(bits)
    generator._given_state = given_state
    return generator


def _restored(saved: np.random.Philox) -> Generator:
    """Rebuild a generator from a stored pickle that holds NumPy's own Philox."""
    bits = Philox(saved.seed_seq)  # type: ignore[arg-type]
    bits.state = saved.state
    return _over(bits)


def _numpys_method(name: str, ours: Any) -> Any:
    """Wrap NumPy's method of this name for dispatch, and register ``ours`` for it, if any."""

    def numpys(self: Any, /, *arguments: Any, **options: Any) -> Any:
        # On a plain generator, since NumPy's methods call each other.
        return getattr(np.random.Generator(self.bit_generator), name)(*arguments, **options)

    theirs = update_wrapper(numpys, getattr(np.random.Generator, name))
    theirs.__module__ = "numpy.random.Generator"
    if ours is not None:
        dispatch.OURS[theirs] = ours
    return theirs


def _with_fallback(name: str) -> Any:
    by_counters = _numpys_method(name, own := vars(Generator).get(name))
    by_stream = _numpys_method(name, own if name == "spawn" else OF_GENERATOR.get(name))

    def method(self: Generator, /, *arguments: Any, **options: Any) -> Any:
        if not self._has_numpys_stream:
            return dispatch.call(by_counters, (self, *arguments), options)
        source = self if name == "spawn" else np.random.Generator(self.bit_generator)
        return dispatch.call(by_stream, (source, *arguments), options)

    update_wrapper(method, own or by_counters)
    method.__qualname__, method.__module__ = f"Generator.{name}", Generator.__module__
    if own is None:
        method.__doc__ = notes.on_host(by_counters.__doc__)
    elif name != "spawn":
        stream = _SAME_STREAM if name in OF_GENERATOR else _STREAM_ON_HOST
        method.__doc__ = notes.with_notes(own.__doc__, _OWN_STREAM, stream)
    return method


for _name, _theirs in vars(np.random.Generator).items():
    if callable(_theirs) and not _name.startswith("_"):
        setattr(Generator, _name, _with_fallback(_name))
