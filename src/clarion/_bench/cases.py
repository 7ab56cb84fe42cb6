"""What a case of the benchmark is, and its inputs."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Function = Callable[..., Any]

_TOLERANCES = {"float32": 2e-5, "complex64": 2e-5, "float64": 1e-11}


class Input(NamedTuple):
    """An array by description, so that cases share it and only the chosen ones are made."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    seed: int = 0
    form: Callable[[NDArray[Any]], NDArray[Any]] | None = None
    """Is given values that are uniform in [0, 1), and may change them in place."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def make(self) -> NDArray[Any]:
        is_complex = self.dtype == "complex64"
        real = np.dtype("float64" if self.dtype == "float64" else "float32")
        count = math.prod(self.shape) * (1 + is_complex)
        values = np.random.default_rng(self.seed).random(count, real)
        values = values.view(self.dtype) if is_complex else values.astype(self.dtype, copy=False)
        values = values.reshape(self.shape)
        return values if self.form is None else self.form(values)


def several(count: int, shape: tuple[int, ...], dtype: str = "float32") -> tuple[Input, ...]:
    return tuple(Input(shape, dtype, seed) for seed in range(count))


def centred(values: NDArray[Any]) -> NDArray[Any]:
    """With a mean of zero, so that a large common term hides no error in a sum of products."""
    values -= 0.5 + 0.5j if values.dtype.kind == "c" else 0.5
    return values


class Case(NamedTuple):
    name: str
    function: Function
    """Takes a namespace and the inputs, which it leaves unchanged. Gives an array or a tuple."""
    inputs: tuple[Input, ...]
    settings: tuple[int, ...] = ()
    """Further arguments, such as a number of steps."""
    view: tuple[slice, ...] = ()
    """The function is given this slice of each input."""
    group: str = ""
    """Cases of one group also get a mean of their own."""
    bytes_moved: int = 0
    """What must be read and written at the least, where that bounds the time."""
    operations: int = 0
    """How many array operations a call makes, where the time is reported for each."""
    tolerance: float | None = None
    """If not the usual one for the dtype."""
    observe: Function | None = None
    """Where several results are right: from a result and the inputs, what they have in common."""

    @property
    def dtype(self) -> str:
        return self.inputs[0].dtype

    @property
    def allowed_error(self) -> float:
        return _TOLERANCES[self.dtype] if self.tolerance is None else self.tolerance

    def bound(self, function: Function, namespace: Any) -> Function:
        """This case's function, or a peer's wording of it, as a function of the inputs alone."""
        view, settings = self.view, self.settings
        if view:
            return lambda *arrays: function(namespace, *(x[view] for x in arrays), *settings)
        if settings:
            return lambda *arrays: function(namespace, *arrays, *settings)
        return partial(function, namespace)
