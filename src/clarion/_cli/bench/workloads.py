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


class Workload(NamedTuple):
    name: str
    function: Callable[[Any, Any, Any], Any]
    arrays_moved: int
    """How many arrays of the inputs' size must be read or written, at the least."""


LARGE = (
    Workload("chain", chain, 3),
    Workload("softmax", softmax, 2),
    Workload("stencil", stencil, 2),
    Workload("sum(a*b)", lambda xp, a, b: (a * b).sum(), 2),
    Workload("sum(a, axis=0)", lambda xp, a, b: a.sum(axis=0), 1),
    Workload("a + b.T", lambda xp, a, b: a + b.T, 3),
)

TINY = Workload("ten tiny operations", ten_operations, 0)
"""On inputs so small that only the host's work counts."""
