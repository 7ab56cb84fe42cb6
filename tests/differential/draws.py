"""Random dtypes, shapes, values and options."""

import math
import random

import numpy as np
from support import DTYPES, edge_values, quiet

from differential.calls import Given

_LONG = [67, 130, 257, 1031, 4099, 20011]


def awkward_values(dtype):
    """The edge values, and those that overflow or lose bits in a careless intermediate."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return edge_values(dtype)
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        sizes = [200, 2049, 65520, 2**24 + 1, 2**31, 2**53 + 1, math.isqrt(info.max) + 1]
        more = [x for size in sizes for x in (size, -size) if info.min <= x <= info.max]
        return np.concatenate([edge_values(dtype), np.array(more, dtype)])
    info = np.finfo(dtype)
    large, small = float(info.max), float(info.tiny)
    sizes = [0.6 * large, 1.5 * math.sqrt(large), 0.4 * math.sqrt(small), 1 + float(info.eps)]
    sizes = np.array([*sizes, 0.3, 1e-3, 255.5, 2049], info.dtype)
    return np.concatenate([edge_values(info.dtype), sizes, -sizes])


class Draw:
    """The source of one call's choices. ``generator`` is NumPy's, for arrays of your own."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self.generator = np.random.default_rng(self._random.getrandbits(64))

    def chance(self, probability):
        return self._random.random() < probability

    def choice(self, *options):
        return self._random.choice(options)

    def integer(self, low, high):
        """Both ends are included."""
        return self._random.randint(low, high)

    def sample(self, options, count):
        return self._random.sample(list(options), count)

    def some(self, probability=0.35, /, **options):
        """A random few of these keyword arguments."""
        return {name: value for name, value in options.items() if self.chance(probability)}

    def dtype(self, kinds="biufc"):
        """The name of a dtype. A kind is drawn first: repeat one to make it likelier."""
        kind = self.choice(*kinds)
        return self.choice(*(name for name in DTYPES if np.dtype(name).kind == kind))

    def partner(self, dtype, kinds="biufc"):
        """A dtype to meet this one: often itself, and for a 64-bit integer often the other."""
        name = np.dtype(dtype).name
        if name in ("int64", "uint64") and {"i", "u"} <= set(kinds) and self.chance(0.3):
            return "int64" if name == "uint64" else "uint64"
        return name if self.chance(0.4) else self.dtype(kinds)

    def shape(self, min_ndim=0, max_ndim=3, empty=0.08, long=0.12):
        """``empty`` and ``long`` are the chances of an axis of no elements, and of many."""
        ndim = self.integer(min_ndim, max_ndim)
        if ndim == 0 and self.chance(0.6):
            ndim = self.integer(0, max_ndim)
        shape = [self.choice(1, 2, 3, 3, 4, 5, 7, 9 if ndim > 1 else 19) for _ in range(ndim)]
        if shape and self.chance(long):
            shape = [min(extent, 3) for extent in shape]
            shape[self.integer(0, ndim - 1)] = self.choice(*_LONG)
        if shape and self.chance(empty):
            shape[self.integer(0, ndim - 1)] = 0
        return tuple(shape)

    def broadcastable(self, shape):
        """A shape that broadcasts to this one."""
        if self.chance(0.5):
            return tuple(shape)
        kept = shape[self.integer(0, len(shape)) :]
        return tuple(1 if self.chance(0.3) else extent for extent in kept)

    def axis(self, ndim, none=True, several=False):
        """Counted from either end, and now and then out of range."""
        if none and self.chance(0.2):
            return None
        if self.chance(0.03):
            return self.choice(ndim, -ndim - 1)
        if several and self.chance(0.3):
            axes = self.sample(range(ndim), self.integer(0, ndim))
            return tuple(axis - ndim * self.chance(0.3) for axis in axes)
        return self.integer(-ndim, ndim - 1) if ndim else self.choice(0, -1)

    def array(self, dtype=None, shape=None, values=None):
        """A NumPy array. What is not given is drawn. ``values`` is one of:

        - "whole": small whole numbers, whose sums are exact in any order, and with many ties
        - "ordinary": fractions of moderate size, or integers of up to about 200
        - "finite": those, with limits, subnormals and signed zeros among them
        - "awkward": those, with NaN and infinities too, in either part of a complex number
        """
        dtype = np.dtype(self.dtype() if dtype is None else dtype)
        shape = self.shape() if shape is None else shape
        values = values or self.choice("whole", "ordinary", "finite", "awkward", "awkward")
        if dtype.kind == "c":
            result = np.empty(shape, dtype)
            result.real, result.imag = (self.array(result.real.dtype, shape, values) for _ in "ri")
            return result
        result = np.asarray(self._plain(dtype, shape, values == "whole")).astype(dtype)
        if values in ("finite", "awkward"):
            pool = awkward_values(dtype)
            if dtype.kind == "f":
                is_finite = np.isfinite(pool)
                others = np.tile(pool[~is_finite], 3 * (values == "awkward"))
                pool = np.concatenate([pool[is_finite], others])
            share = self.choice(1, 0.5, 2 / max(result.size, 4))
            chosen = pool[self.generator.integers(len(pool), size=shape)]
            result = np.where(self.generator.random(shape) < share, chosen, result)
        return result

    def _plain(self, dtype, shape, is_whole):
        if dtype.kind == "b":
            return self.generator.random(shape) < self.choice(0.1, 0.5, 0.5, 0.9)
        if is_whole or dtype.kind in "iu":
            most = 4 if is_whole else 120 if dtype == "int8" else 220
            return self.generator.integers(0 if dtype.kind == "u" else -most, most + 1, shape)
        return self.generator.uniform(-1, 1, shape) * self.choice(1, 1, 4, 50)

    def mask(self, shape):
        """A value for ``where=``."""
        return self.operand(self.array("bool", self.broadcastable(shape)))

    def number(self, dtype=None, values=None):
        """A Python number or a NumPy scalar."""
        scalar = self.array(dtype, (), values)[()]
        return scalar.item() if self.chance(0.6) else scalar

    def operand(self, array):
        """Mostly the array itself, for Clarion. Else NumPy's array, a list, a scalar or a number.

        A list or a number has lost the array's dtype: ``Given.values`` is what NumPy makes of it.
        """
        if self.chance(0.65 if array.ndim else 0.3):
            return array
        forms = ("numpy", "list") if array.ndim else ("numpy", "scalar", "list", "list")
        return Given(array, self.choice(*forms))

    def out(self, function, *arguments, **options):
        """An array for the ``out=`` of this NumPy call: of its dtype, or a wider or narrower one.

        It is None if NumPy refuses the call. It is never an integer array for a float result.
        """
        plain = [x.plain if isinstance(x, Given) else x for x in arguments]
        named = {name: x.plain if isinstance(x, Given) else x for name, x in options.items()}
        try:
            with quiet():
                result = np.asarray(function(*plain, **named))
        except Exception:
            return None
        if result.dtype.name not in DTYPES:
            return None
        kinds = {"f": "fffc", "c": "c", "b": "biufc"}.get(result.dtype.kind, "iiuufc")
        dtype = result.dtype if self.chance(0.3) else self.dtype(kinds)
        return self.array(dtype, result.shape, "whole")
