"""A generator whose numbers are elementwise functions of their positions, and so fuse."""

from __future__ import annotations

import math
import operator
import threading
from functools import cache, update_wrapper
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarion._api import elementwise as ew
from clarion._api.creation import asarray, chosen_dtype
from clarion._api.indexing import take
from clarion._api.ranges import arange
from clarion._api.sorting import argsort, searchsorted
from clarion._array import fallback, function_protocol
from clarion._array.arguments import as_shape, check_out
from clarion._array.array import Array
from clarion._array.elementwise import apply
from clarion._array.reductions import deliver
from clarion._compiler.operations import Operation
from clarion._compiler.scalar.c_types import c_type
from clarion._compiler.scalar.formulas import COST, Formula
from clarion._compiler.source.tokens import Lexer
from clarion._compiler.templates import Templates
from clarion._core.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType, is_supported
from clarion._core.layout import Shape, broadcast_shape
from clarion._engine.runtime import runtime_of

# Its methods give NumPy's arrays and ours do not, so a type checker is not told of the kinship.
_Base: Any = np.random.Generator
_FILE = Templates(__package__, "generators.cl")
_lock = threading.Lock()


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


def _shape_of(size: Any, *parameters: Any) -> Shape:
    common = broadcast_shape([np.shape(each) for each in parameters])
    if size is not None and broadcast_shape([common, as_shape(size)]) != as_shape(size):
        raise ValueError(f"parameters of shape {common} do not suit the size {size}")
    return common if size is None else as_shape(size)


def _check(is_bad: Any, message: str) -> None:
    if np.any(is_bad):
        raise ValueError(message)


def _population(a: Any) -> int:
    try:
        return operator.index(a)
    except TypeError:
        raise ValueError(f"a must be a sequence or an integer, not {a!r}") from None


def default_rng(seed: Any = None) -> Generator:
    """A generator for any seed that NumPy takes. Its numbers are not NumPy's."""
    return seed if isinstance(seed, Generator) else Generator(seed)


class Generator(_Base):  # type: ignore[misc]
    """Draws on the current device. Its other methods are NumPy's, through the host fallback.

    The key and the counter are the state of ``bit_generator``, which can be saved and restored.
    """

    __module__ = "clarion.random"

    def __init__(self, seed: Any = None) -> None:
        seed = fallback.mapped(seed, lambda x: x.tolist() if isinstance(x, Array) else x)
        source = np.random.default_rng(seed).bit_generator
        bits = np.random.Philox(source.seed_seq)  # type: ignore[arg-type]
        state = bits.state
        state["state"]["key"][0] = source.random_raw()
        bits.state = state
        super().__init__(bits)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.bit_generator,)

    def spawn(self, n_children: int) -> list[Any]:
        """Generators that are independent of this one and of each other."""
        return [Generator(each) for each in self.bit_generator.spawn(n_children)]

    def _advance(self, count: int) -> tuple[np.uint64, int]:
        """The key, and the first of this many counters."""
        with _lock:
            state: Any = self.bit_generator.state
            key, first = state["state"]["key"][0], int(state["state"]["counter"][0])
            state["state"]["counter"][0] = first + count
            self.bit_generator.state = state
        return key, first

    def _draw(self, name: str, dtype: DType, shape: Shape, *more: Any) -> Array:
        key, first = self._advance(count := math.prod(shape))
        counters = arange(count).reshape(shape) + first
        return apply(Array, _operation(name, dtype), (counters, key, *more))

    def _reals(self, name: str, size: Any, dtype: DTypeLike | None, out: Array | None) -> Array:
        if out is not None:
            check_out(out)
            if size is not None and as_shape(size) != out.shape:
                raise ValueError(f"size {size} must match the shape of out, {out.shape}")
        chosen = chosen_dtype(
            runtime_of(), dtype if out is None or dtype is not None else out.dtype
        )
        if chosen not in (FLOAT32, FLOAT64):
            raise TypeError(f"random reals are float32 or float64, not {chosen}")
        return deliver(self._draw(name, chosen, _shape_of(size if out is None else out.shape)), out)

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
        draws = self.random(_shape_of(size, low, high))
        return ew.add(draws * ew.subtract(high, low, dtype=draws.dtype), low)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Array:
        """Normal, with this mean and deviation."""
        _check(np.less(scale, 0), "scale < 0")
        return ew.add(self.standard_normal(_shape_of(size, loc, scale)) * scale, loc)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Array:
        """Exponential, with this mean."""
        _check(np.less(scale, 0), "scale < 0")
        return ew.multiply(self._reals("exponential", _shape_of(size, scale), None, None), scale)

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
        low, high = (0, low) if high is None else (low, high)
        target = runtime_of().dtype(dtype)
        lowest, highest = (
            (0, 1) if target.kind == "b" else (np.iinfo(target).min, np.iinfo(target).max)
        )
        shape = _shape_of(size, low, high)
        first, last = (asarray(x, INT64) if np.ndim(x) else int(x) for x in (low, high))
        last = last - (not endpoint)
        _check((first > last) & (0 not in shape), "low >= high")
        _check((first < lowest) | (last > highest), f"the range is out of bounds for {target}")
        start, span = (
            x.astype(UINT64) if isinstance(x, Array) else np.uint64(x % (1 << 64))
            for x in (first, last - first + 1)
        )
        return (self._draw("below", UINT64, shape, span) + start).astype(target)

    def permutation(self, x: Any, axis: int = 0) -> Any:
        """A shuffled copy along an axis, or a shuffled ``arange(x)``."""
        if not np.ndim(x):
            return argsort(self._draw("bits", UINT64, as_shape(x)))
        if not isinstance(x, Array) and not is_supported(np.asarray(x).dtype):
            return np.take(x, self.permutation(np.shape(x)[axis]).get(), axis)
        array = asarray(x)
        with array.device:
            return take(array, self.permutation(array.shape[axis]), axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Shuffle an array along an axis, or a list, in place."""
        if isinstance(x, Array | np.ndarray):
            x[:] = self.permutation(x, axis)
        elif axis:
            raise NotImplementedError("the axis of shuffle is for arrays, not for a list")
        else:
            for place, item in enumerate([x[n] for n in self.permutation(len(x)).tolist()]):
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
        count, shape = np.shape(a)[axis] if np.ndim(a) else _population(a), _shape_of(size)
        _check(not replace and math.prod(shape) > count, "the sample is larger than the population")
        if p is not None:
            p = asarray(p, chosen_dtype(runtime_of(), None))
            _check(p.shape != (count,), f"p needs {count} probabilities, and has shape {p.shape}")
            _check(
                (p < 0).any() | ~(abs(p.sum() - 1) < 1e-4),
                "probabilities must be non-negative and sum to 1",
            )
            _check(
                not replace and (p > 0).sum() < math.prod(shape),
                "too few probabilities are not zero",
            )
        if not replace:
            order = (
                self.permutation(count) if p is None else argsort(self.exponential(size=count) / p)
            )
            chosen = order[: math.prod(shape)].reshape(shape)[()]
        elif p is None:
            chosen = self.integers(max(count, not math.prod(shape)), size=size)
        else:
            ends = p.cumsum()
            chosen = searchsorted(ends / ends[-1], self.random(size), "right")
        if np.ndim(a) and not isinstance(a, Array) and not is_supported(np.asarray(a).dtype):
            return np.take(a, chosen.get(), axis)
        return take(a, chosen, axis) if np.ndim(a) else chosen


def _restored(bits: np.random.BitGenerator) -> Generator:
    generator = Generator.__new__(Generator)
    np.random.Generator.__init__(generator, bits)
    return generator


def _with_fallback(name: str) -> Any:
    def numpys(self: Generator, /, *arguments: Any, **options: Any) -> Any:
        # On a plain generator, since NumPy's methods call each other.
        return getattr(np.random.Generator(self.bit_generator), name)(*arguments, **options)

    def method(*arguments: Any, **options: Any) -> Any:
        return function_protocol.call(Array, theirs, arguments, options)

    theirs = update_wrapper(numpys, getattr(np.random.Generator, name))
    theirs.__module__ = "numpy.random.Generator"
    if name in vars(Generator):
        function_protocol.OURS[theirs] = vars(Generator)[name]
    return update_wrapper(method, vars(Generator).get(name, theirs))


for _name, _theirs in vars(np.random.Generator).items():
    if callable(_theirs) and not _name.startswith("_"):
        setattr(Generator, _name, _with_fallback(_name))
