"""What is timed. Every library runs the same source, with its own namespace as ``xp``."""

from collections.abc import Callable
from typing import Any, NamedTuple


def chain(xp: Any, a: Any, b: Any) -> Any:
    return xp.sqrt(a * a + b * b) * xp.exp(-a) + 2 * b


def softmax(xp: Any, a: Any, b: Any) -> Any:
    e = xp.exp(a - a.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def stencil(xp: Any, a: Any, b: Any) -> Any:
    return 0.2 * (a[1:-1, 1:-1] + a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])


def ten_operations(xp: Any, a: Any, b: Any) -> Any:
    return xp.sqrt((a * b + a) * 0.5 + b * b) / (a + 1.0) + b * 2.0


def hundred_chains(xp: Any, a: Any, b: Any) -> Any:
    for _ in range(100):
        a = ten_operations(xp, a, b)
    return a


class Workload(NamedTuple):
    name: str
    function: Callable[[Any, Any, Any], Any]
    arrays_moved: int = 0
    """How many arrays of the inputs' size must be read or written, at the least."""
    operations: int = 0
    """How many array operations a call makes, where the time is reported for each."""


LARGE = (
    Workload("chain", chain, 3),
    Workload("softmax", softmax, 2),
    Workload("stencil", stencil, 2),
    Workload("sum(a*b)", lambda xp, a, b: (a * b).sum(), 2),
    Workload("sum(a, axis=0)", lambda xp, a, b: a.sum(axis=0), 1),
    Workload("a + b.T", lambda xp, a, b: a + b.T, 3),
)

TINY = (
    Workload("chain of ten, in a loop", hundred_chains, operations=1000),
    Workload("chain of ten, each launched", ten_operations, operations=10),
)
"""On inputs so small that only the host's work counts."""
