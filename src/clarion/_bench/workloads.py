"""Fused kernels, and tiny operations. Each library runs them with its own namespace as ``xp``."""

import itertools
import random
from collections.abc import Iterator
from typing import Any

from clarion._bench.cases import Case, several

_SLICES, _SIDE, _STEPS = 100, 32, 1000
_branches = random.Random(0)
# Every window of this side has too many elements for the interpreter.
_LARGE_SIDE = 200
# More than a cache of plans could hold.
_paddings = itertools.cycle(range(2048))


def chain(xp: Any, a: Any, b: Any) -> Any:
    return xp.sqrt(a * a + b * b) * xp.exp(-a) + 2 * b


def softmax(xp: Any, a: Any, b: Any) -> Any:
    e = xp.exp(a - a.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def layer_norm(xp: Any, a: Any, b: Any) -> Any:
    deviation = a - a.mean(axis=1, keepdims=True)
    variance = (deviation * deviation).mean(axis=1, keepdims=True)
    return deviation / xp.sqrt(variance + 1e-5) * b[0] + b[1]


def stencil(xp: Any, a: Any, b: Any) -> Any:
    return 0.2 * (a[1:-1, 1:-1] + a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])


def column_sums(xp: Any, a: Any, b: Any) -> Any:
    return a.sum(axis=0)


def row_sums(xp: Any, a: Any, b: Any) -> Any:
    return a.sum(axis=1)


def total(xp: Any, a: Any, b: Any) -> Any:
    return xp.sum(a)


def dot(xp: Any, a: Any, b: Any) -> Any:
    return xp.sum(a * b)


def add_transposed(xp: Any, a: Any, b: Any) -> Any:
    return a + b.T


# With how many arrays of the inputs' size each must read or write.
_KERNELS = (
    ("chain", chain, 3),
    ("softmax", softmax, 2),
    ("layer norm", layer_norm, 2),
    ("stencil", stencil, 2),
    ("sum(a, axis=0)", column_sums, 1),
    ("sum(a, axis=1)", row_sums, 1),
    ("sum(a)", total, 1),
    ("sum(a*b)", dot, 2),
    ("a + b.T", add_transposed, 3),
)


def kernels(size: int) -> Iterator[Case]:
    odd = size + 1 + size % 2
    for group, side, dtype, skipped in (
        ("float32", size, "float32", 0),
        ("unaligned", size, "float32", 1),
        ("odd size", odd, "float32", 0),
        ("float64", size, "float64", 0),
    ):
        inputs = several(2, (side, side), dtype)
        view = (slice(skipped, None),) * 2 if skipped else ()
        nbytes = inputs[0]._replace(shape=(side - skipped,) * 2).nbytes
        for name, function, arrays in _KERNELS:
            yield Case(f"{name}, {group}", function, inputs, (), view, group, arrays * nbytes)


def add(xp: Any, a: Any, b: Any) -> Any:
    return a + b


def ten_operations(xp: Any, a: Any, b: Any) -> Any:
    return xp.sqrt((a * b + a) * 0.5 + b * b) / (a + 1.0) + b * 2.0


def hundred_chains(xp: Any, a: Any, b: Any) -> Any:
    for _ in range(100):
        a = ten_operations(xp, a, b)
    return a


def slices(xp: Any, a: Any) -> Any:
    for _ in range(_SLICES):
        view = a[1:-1]
    return view


def slices_of_two_axes(xp: Any, a: Any) -> Any:
    for _ in range(_SLICES):
        view = a[1:-1, 2:]
    return view


def elimination(xp: Any, a: Any) -> Any:
    """Gauss's, whose slices shrink. Rows have another pitch in each call, so no layout repeats."""
    u = xp.empty((_SIDE, _SIDE + next(_paddings)), a.dtype)[:, :_SIDE]
    u[...] = a + _SIDE * xp.eye(_SIDE, dtype=a.dtype)
    for k in range(_SIDE - 1):
        u[k + 1 :, k:] -= u[k + 1 :, k, None] / u[k, k] * u[k, k:]
    return u


def windows(xp: Any, a: Any) -> Any:
    """The same for work that is fused, and that the device finishes as fast as it is launched."""
    u = xp.empty((_LARGE_SIDE, _LARGE_SIDE + next(_paddings)), a.dtype)[:, :_LARGE_SIDE]
    u[...] = a
    for k in range(_SIDE):
        x = a[k:, k:]
        u[k:, k:] += (x * x + 1) * 0.5 - x
    return u


def scalar_read(xp: Any, a: Any, b: Any) -> Any:
    float(total := a + b)
    return total


def accumulation(xp: Any, a: Any) -> Any:
    total = a[0]
    for i in range(1, len(a)):
        total = total + a[i]
    return total


def random_steps(xp: Any, a: Any, b: Any) -> Any:
    """A loop whose branches never repeat. Each step is two operations, and the end is the same."""
    x = a
    for kind in _branches.choices(range(3), k=_STEPS):
        x = x * 0.5 + b if kind == 0 else xp.sqrt(abs(x)) if kind == 1 else xp.maximum(x, b) - 0.1
    return x * 0 + a


def tiny(size: int) -> Iterator[Case]:
    """On inputs so small that only the host's work counts, whatever the size."""
    pair = several(2, (16,))
    yield Case("chain of ten, in a loop", hundred_chains, pair, operations=1000)
    yield Case("chain of ten, each launched", ten_operations, pair, operations=10)
    yield Case("one operation, launched alone", add, pair, operations=1)
    yield Case("an operation and a read of its scalar", scalar_read, several(2, ()), operations=1)
    square = several(1, (_SIDE, _SIDE))
    yield Case("a loop over new shapes", elimination, square, operations=4 * (_SIDE - 1))
    large = several(1, (_LARGE_SIDE, _LARGE_SIDE))
    yield Case("a loop over new large shapes", windows, large, operations=5 * _SIDE)
    yield Case("steps chosen at random", random_steps, pair, operations=2 * _STEPS)
    yield Case(
        "a sum, element by element", accumulation, several(1, (_STEPS,)), operations=2 * _STEPS
    )
    yield Case("slicing, a[1:-1]", slices, pair[:1], operations=_SLICES)
    yield Case("slicing, a[1:-1, 2:]", slices_of_two_axes, several(1, (8, 8)), operations=_SLICES)
