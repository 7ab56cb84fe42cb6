"""A drawn call, and the Python source that makes it on either library."""

import io
import operator
from dataclasses import dataclass

import numpy as np

_MOST_PRINTED = 150
PREAMBLE = "import io, operator, numpy as np, clarion as m; from numpy import inf, nan"


@dataclass(eq=False)
class Given:
    """An array in a chosen form: "numpy", "scalar", "list", or "dense" for Clarion's in C order.

    The list of a 0-d array is a Python number.
    """

    array: np.ndarray
    form: str

    @property
    def plain(self):
        """What NumPy is given."""
        if self.form == "list":
            return self.array.tolist()
        return self.array[()] if self.form == "scalar" else self.array

    @property
    def values(self):
        return np.asarray(self.plain)


@dataclass
class Source:
    """An argument as Python source, in which ``m`` is the library: "lambda i, j: m.abs(i - j)"."""

    text: str


class Call:
    """The arguments of a call. Each method changes how it is made or judged, and returns it."""

    def __init__(self, *arguments, **options):
        self.arguments, self.options = arguments, options
        self.callee = self.scale = self.reference = self.ignored = self.judge = None
        self.ulps, self.precision, self.has_signed_zeros = 0, None, True
        self.other_errors, self.compares_views = (), False

    def through(self, callee):
        """Call this source in place of ``m.NAME``: "operator.add", "lambda x: m.sort(x)[::2]"."""
        self.callee = callee
        return self

    def as_method(self, name):
        """Call this method of the first argument."""
        return self.through(f"lambda x, *rest, **options: x.{name}(*rest, **options)")

    def within(self, ulps, of=None, precision=None):
        """Allow so many units in the last place, of each result or of its larger complex part.

        ``of`` is a magnitude to count from where it is larger, such as a sum of magnitudes: a
        number, an array that broadcasts to the result, or a function of NumPy's result.
        ``precision`` is the dtype of the arithmetic, which counts if coarser than the result's.
        """
        self.ulps, self.scale, self.precision = ulps, of, precision
        return self.either_zero() if np.any(ulps) else self

    def either_zero(self):
        """Do not tell 0.0 from -0.0."""
        self.has_signed_zeros = False
        return self

    def or_near(self, reference):
        """Also accept elements near ``reference()``, the result from wider arithmetic.

        This keeps NumPy's own rounding error, which depends on the processor, out of the count.
        """
        self.reference = reference
        return self

    def ignoring(self, mask):
        """Leave out unspecified elements: a mask, or a function of NumPy's result for one."""
        self.ignored = mask
        return self

    def judged_by(self, judge):
        """``judge(got, wanted)`` asserts on the values, as NumPy arrays, in place of the runner.

        It gets whole results, tuples too, once their dtypes and shapes have been compared.
        """
        self.judge = judge
        return self

    def or_raising(self, *errors):
        """Where NumPy raises, accept these too: of several faults, either may be met first."""
        self.other_errors = errors
        return self

    def with_views(self):
        """Also compare which arguments each result shares memory with."""
        self.compares_views = True
        return self


@dataclass
class _Array:
    """``data`` is dense, and ``view`` is the source that picks the argument's elements from it."""

    data: np.ndarray
    form: str
    view: str = "{}"

    def viewed(self, data):
        return eval(self.view.format("data"), {"data": data, "m": np})


def _laid_out(values, draw):
    """The same elements, in a drawn layout. A broadcast array stays one."""
    if values.size and 0 in values.strides:
        data = values[tuple(slice(None if step else 1) for step in values.strides)]
        return data.copy(), f"m.broadcast_to({{}}, {values.shape})"
    if not values.ndim or draw.chance(0.5):
        return values.copy(), "{}"
    if values.ndim > 1 and draw.chance(0.5):
        order = draw.sample(range(values.ndim), values.ndim)
        back = tuple(np.argsort(order).tolist())
        return values.transpose(order).copy(), f"{{}}.transpose{back}"
    axis = draw.integer(0, values.ndim - 1)
    key, times, more = draw.choice(("::-1", 1, 0), ("1:", 1, 1), ("1::2", 2, 1))
    shape = list(values.shape)
    shape[axis] = shape[axis] * times + more
    # A gap that is read by mistake spoils the result.
    data = np.full(shape, np.nan if values.dtype.kind in "fc" else 77, values.dtype)
    view = f"{{}}[{':, ' * axis}{key}]"
    _Array(data, "numpy", view).viewed(data)[...] = values
    return data, view


def _literal(value):
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return f"complex({value.real!r}, {value.imag!r})" if type(value) is complex else repr(value)


class Script:
    """A call as source, so that what a failure prints is what was run."""

    def __init__(self, call, draw, origin):
        self.call, self.origin, self.arrays = call, origin, []
        self._draw, self._names = draw, {}
        given = [self._source(each) for each in call.arguments]
        given += [f"{name}={self._source(each)}" for name, each in call.options.items()]
        callee = f"({call.callee})" if call.callee else f"m.{origin[0]}"
        self._expression = f"{callee}({', '.join(given)})"

    def _source(self, value):
        if isinstance(value, np.ndarray | Given):
            if id(value) not in self._names:
                self._names[id(value)] = f"a{len(self.arrays)}"
                self.arrays.append(self._array(value))
            return self._names[id(value)]
        if type(value) in (list, tuple):
            inner = ", ".join(map(self._source, value))
            return f"[{inner}]" if type(value) is list else f"({inner}{',' * (len(value) == 1)})"
        if isinstance(value, np.number | np.bool):
            return f"np.{value.dtype.name}({_literal(value.item())})"
        if isinstance(value, np.dtype):
            return f"np.{value!r}"
        if isinstance(value, type):
            return ("np." if issubclass(value, np.generic) else "") + value.__name__
        return value.text if isinstance(value, Source) else _literal(value)

    def _array(self, value):
        if isinstance(value, Given):
            return _Array(value.array.copy(), value.form)
        data, view = _laid_out(value, self._draw)
        return _Array(data, "dense", view)

    def _lines(self, data_sources):
        forms = {"dense": "m.asarray({})", "numpy": "{}", "scalar": "{}[()]", "list": "{}.tolist()"}
        for number, (array, data) in enumerate(zip(self.arrays, data_sources)):
            yield f"d{number} = {forms[array.form].format(data)}"
            yield f"a{number} = {array.view.format(f'd{number}')}"

    def prepare(self, library):
        """Return a function that makes the call, its array arguments, and their dense data."""
        names = {"m": library, "np": np, "inf": np.inf, "nan": np.nan}
        names |= {"io": io, "operator": operator, "data": [x.data.copy() for x in self.arrays]}
        numbers = range(len(self.arrays))
        exec("\n".join(self._lines(f"data[{number}]" for number in numbers)), names)
        arguments, data = ([names[f"{letter}{n}"] for n in numbers] for letter in "ad")
        return lambda: eval(self._expression, names), arguments, data

    def __str__(self):
        def printed(number, data):
            if data.size > _MOST_PRINTED:
                return f"__import__('differential').drawn{self.origin}[{number}]"
            if not data.size:
                return f"np.zeros({data.shape}, '{data.dtype}')"
            return f"np.array({_literal(data.tolist())}, '{data.dtype}')"

        lines = list(self._lines(printed(n, x.data) for n, x in enumerate(self.arrays)))
        pairs = ["; ".join(pair) for pair in zip(lines[::2], lines[1::2])]
        return "\n".join([*pairs, self._expression])
