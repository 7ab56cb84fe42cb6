"""A generator whose numbers are elementwise functions of their positions, and so fuse."""

from __future__ import annotations

import math
import operator
from contextlib import nullcontext
from functools import cache, update_wrapper
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarion._compiler.operations import Operation
from clarion._compiler.scalar.c_types import c_type
from clarion._compiler.scalar.formulas import COST, Formula
from clarion._compiler.templates import Templates
from clarion._core.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType, is_supported
from clarion._core.layout import Shape
from clarion._numpy import dispatch, fallback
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
from clarion._numpy.array import Array
from clarion._numpy.copies import deliver, scalar_if_0d
from clarion._numpy.creation import as_arrays, asarray, chosen_dtype, zeros
from clarion._numpy.joining import concatenate
from clarion._numpy.random import bit_generators
from clarion._numpy.random import parameters as given
from clarion._numpy.random.bit_generators import Philox
from clarion._numpy.random.parameters import check, on_device, shape_of
from clarion._numpy.ranges import arange
from clarion._numpy.recording import apply
from clarion._numpy.routines import scans
from clarion._numpy.sorting import argsort, searchsorted, sort, unique
from clarion._opencl_c.tokens import Lexer
from clarion._runtime.runtime import runtime_of

# Its methods give NumPy's arrays and ours do not, so a type checker is not told of the kinship.
_Base: Any = np.random.Generator
_FILE = Templates(__package__, "generators.cl")


@cache
def _operation(name: str, dtype: DType) -> Operation:
    sections = ["philox", *["reals"] * (dtype.kind == "f"), name]
    fields = {
        "real": c_type(dtype),
        "digits": "53" if dtype is FLOAT64 else "24",
        "suffix": "f" * (dtype is FLOAT32),
    }
    text = "\n".join(_FILE.fill(each, **fields) for each in sections)
    tokens = [token for line in Lexer("", text).lines() for token in line.tokens]
    return Operation(Formula.of(tokens), COST, lambda types: [*[UINT64] * len(types), dtype])


def _population(a: Any) -> int:
    try:
        return operator.index(a)
    except TypeError:
        raise ValueError(f"a must be a sequence or an integer, not {a!r}") from None


def _as_array(values: Any) -> Any:
    """Left on the host if it is there. A list gets the dtype that it would have on the device."""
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


def default_rng(seed: Any = None) -> Generator:
    """A generator for any seed that NumPy takes. Its numbers are not NumPy's."""
    return seed if isinstance(seed, Generator) else Generator(seed)


class Generator(_Base):  # type: ignore[misc]
    """Draws on the current device. Its other methods are NumPy's, through the host fallback.

    Every draw depends on the state of ``bit_generator`` alone, which can be saved and restored.
    As in NumPy, a bit generator that is given as the seed is shared, not copied.
    """

    __module__ = "clarion.random"

    def __init__(self, seed: Any = None) -> None:
        seed = fallback.mapped(seed, lambda x: x.tolist() if isinstance(x, Array) else x)
        bits = np.random.default_rng(seed).bit_generator
        has_state = isinstance(seed, np.random.BitGenerator | _Base | np.random.RandomState)
        super().__init__(bits if has_state else Philox.seeded_by(bits))
        self._given_state = bits.state if has_state else None

    def __reduce__(self) -> tuple[Any, ...]:
        return _over, (self.bit_generator, self._given_state)

    def spawn(self, n_children: int) -> list[Any]:
        """Generators that are independent of this one and of each other."""
        children = bit_generators.children(self.bit_generator, n_children, self._given_state)
        return [_over(each) for each in children]

    def _draw(self, name: str, dtype: DType, shape: Shape, *more: Any) -> Array:
        positions = arange(count := math.prod(shape)).reshape(shape)
        first, key, next_key = bit_generators.reserve(self.bit_generator, count)
        counters = positions + (first if first < 2**63 else first - 2**64)
        keys = key if next_key is None else ew.where(counters < 0, key, next_key)
        return apply(_operation(name, dtype), (counters, keys, *more))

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
        """Uniform from 0 up to 1."""
        return self._reals("uniform", size, dtype, out)

    def standard_normal(
        self, size: Any = None, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> Array:
        """Normal, with mean 0 and deviation 1."""
        return self._reals("normal", size, dtype, out)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Array:
        """Uniform from ``low`` up to ``high``."""
        low, high = given.real(low), given.real(high)
        shape = shape_of(size, low, high)
        if isinstance(low, Array) or isinstance(high, Array):
            low, high = on_device(low), on_device(high)
        with np.errstate(all="ignore"):
            span = high - low
        is_finite = abs(span) <= float(np.finfo(chosen_dtype(runtime_of(), None)).max)
        if given.holds_anywhere(np.logical_not(is_finite) | given.is_negative(span)):
            if not np.all(is_finite):
                raise OverflowError("high - low range exceeds valid bounds")
            raise ValueError("high - low < 0")
        return ew.add(self.random(shape) * on_device(span), on_device(low))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Array:
        """Normal, with this mean and deviation."""
        loc, scale = given.real(loc), given.scale(scale, "scale")
        draws = self.standard_normal(shape_of(size, loc, scale))
        return ew.add(draws * on_device(scale), on_device(loc))

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Array:
        """Exponential, with this mean."""
        scale = given.scale(scale, "scale")
        return ew.multiply(self.standard_exponential(shape_of(size, scale)), on_device(scale))

    def standard_exponential(self, size: Any = None, dtype: DTypeLike | None = None) -> Array:
        """Exponential, with mean 1."""
        return self._reals("exponential", size, dtype, None)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Array:
        """The exponential of a normal number."""
        return ew.exp(self.normal(mean, sigma, size))

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: DTypeLike = INT64,
        endpoint: bool = False,
    ) -> Array:
        """Uniform from ``low`` up to ``high``, or from 0 up to ``low``."""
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
        """Samples along an axis, or from ``arange(a)``, with the probabilities ``p``.

        They come in random order, which ``shuffle=False`` allows but does not need.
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
            # The first to arrive in a race. One that is very slow still beats one that never runs.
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
    generator = Generator(bits)
    generator._given_state = given_state
    return generator


def _restored(saved: np.random.Philox) -> Generator:
    """For stored pickles that hold NumPy's own Philox."""
    bits = Philox(saved.seed_seq)  # type: ignore[arg-type]
    bits.state = saved.state
    return _over(bits)


def _with_fallback(name: str) -> Any:
    def numpys(self: Generator, /, *arguments: Any, **options: Any) -> Any:
        # On a plain generator, since NumPy's methods call each other.
        return getattr(np.random.Generator(self.bit_generator), name)(*arguments, **options)

    def method(*arguments: Any, **options: Any) -> Any:
        return dispatch.call(theirs, arguments, options)

    theirs = update_wrapper(numpys, getattr(np.random.Generator, name))
    theirs.__module__ = "numpy.random.Generator"
    if name in vars(Generator):
        dispatch.OURS[theirs] = vars(Generator)[name]
    return update_wrapper(method, vars(Generator).get(name, theirs))


for _name, _theirs in vars(np.random.Generator).items():
    if callable(_theirs) and not _name.startswith("_"):
        setattr(Generator, _name, _with_fallback(_name))
