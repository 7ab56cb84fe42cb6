"""Device copies of SciPy's sparse matrices, which are uploaded once and never out of date.

If only the matrix can reach its arrays, it is guarded: its class is swapped for a subclass that
notices any use of them, so the copy needs no check. Any other matrix is compared with a snapshot.
"""

from __future__ import annotations

import functools
import math
import weakref
from sys import getrefcount
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clarion._scipy.sparse.arrays import FORMATS, csr_array, sparray

_CACHED_ATTRIBUTES = ("shape", "ndim", "dtype", "nnz", "format")
# What `getrefcount` gives for an object with one holder: that reference, and its own argument.
_ONE_HOLDER = 2


class _Lease:
    """Shared by a matrix and its transposes. It ends when any of them is used on the host."""

    is_valid = True


class _Guard(NamedTuple):
    lease: _Lease
    copy: sparray
    attributes: dict[str, Any]


class _Upload(NamedTuple):
    copy: sparray
    snapshot: list[NDArray[Any]] | None


TYPES: dict[int, type] = {}
"""SciPy's classes, keyed by their own id and by that of their guarding subclass.

The keys are ids because a class that is looked up may be unhashable.
"""

# Keyed by the id of a matrix or, if its arrays are shared, of the array that owns its values.
_guards: dict[int, _Guard] = {}
_uploads: dict[int, dict[Any, _Upload]] = {}
_seen: set[int] = set()


def _forget(key: int) -> None:
    _seen.discard(key)
    _guards.pop(key, None)
    _uploads.pop(key, None)


def _key(holder: Any) -> int:
    if (key := id(holder)) not in _seen:
        _seen.add(key)
        weakref.finalize(holder, _forget, key).atexit = False
    return key


def _release(matrix: Any) -> _Guard | None:
    object.__setattr__(matrix, "__class__", TYPES[id(type(matrix))])
    return _guards.pop(id(matrix), None)


def _end_lease(matrix: Any) -> None:
    if (guard := _release(matrix)) is not None:
        guard.lease.is_valid = False


def _valid_guard(matrix: Any) -> _Guard | None:
    guard = _guards.get(id(matrix))
    return guard if guard is not None and guard.lease.is_valid else None


def _guard(matrix: Any, lease: _Lease, copy: sparray) -> None:
    kind: type = type(matrix)
    attributes = {name: getattr(matrix, name) for name in _CACHED_ATTRIBUTES} | {"__class__": kind}
    _guards[_key(matrix)] = _Guard(lease, copy, attributes)
    matrix.__class__ = _guarding(kind)


def _attribute(matrix: Any, name: str) -> Any:
    guard = _valid_guard(matrix)
    if guard is not None and name in guard.attributes:
        return guard.attributes[name]
    if guard is not None and name == "dot":
        return object.__getattribute__(matrix, name)
    if guard is None or name != "T":
        _end_lease(matrix)
        return getattr(matrix, name)
    _release(matrix)
    _guard(transposed := matrix.T, guard.lease, guard.copy.T)
    _guard(matrix, guard.lease, guard.copy)
    return transposed


@functools.cache
def _guarding(kind: type) -> type:
    def set_attribute(matrix: Any, name: str, value: Any) -> None:
        _end_lease(matrix)
        setattr(matrix, name, value)

    members = {
        "__slots__": (),
        "__module__": kind.__module__,
        "__new__": lambda _, *arguments, **options: kind(*arguments, **options),
        "__getattribute__": _attribute,
        "__setattr__": set_attribute,
    }
    TYPES[id(guarding := type(kind.__name__, (kind,), members))] = kind
    return guarding


def _arrays(matrix: Any) -> list[NDArray[Any]]:
    members = [
        x for each in vars(matrix).values() for x in (each if type(each) is tuple else [each])
    ]
    return [each for each in members if isinstance(each, np.ndarray)]


def _is_private(holder: Any, key: Any) -> bool:
    """Whether ``holder`` is the only way to reach the memory of any array in ``holder[key]``."""
    if type(holder[key]) is tuple:
        inner = range(len(holder[key]))
        if not any(isinstance(holder[key][k], np.ndarray) for k in inner):
            return True
        return getrefcount(holder[key]) == _ONE_HOLDER and all(
            _is_private(holder[key], k) for k in inner
        )
    if not isinstance(holder[key], np.ndarray):
        return True
    if getrefcount(holder[key]) != _ONE_HOLDER or holder[key].flags.owndata:
        return getrefcount(holder[key]) == _ONE_HOLDER
    is_owner = type(holder[key].base) is np.ndarray and holder[key].base.flags.owndata
    return is_owner and getrefcount(holder[key].base) == _ONE_HOLDER


def _holder(matrix: Any) -> Any:
    """Return the matrix or, if others can reach its arrays, the array that owns its values."""
    if getrefcount(vars(matrix)) == _ONE_HOLDER and all(
        _is_private(vars(matrix), x) for x in vars(matrix)
    ):
        return matrix
    owner = matrix.data
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    return owner


def measure(matrix: Any, large: float = math.inf) -> tuple[int, int]:
    """Return a matrix's number of entries, and the bytes to charge for uploading it.

    A matrix with fewer than ``large`` entries is charged nothing.
    """
    if (guard := _valid_guard(matrix)) is not None:
        return guard.attributes["nnz"], 0
    if (count := matrix.data.size) < large:
        return count, 0
    # Without a guard, changes cannot be seen. Assume that there are none until it has had one.
    is_known = id(matrix) in _seen and id(matrix) not in _uploads
    if is_known and _holder(matrix) is matrix:
        return count, 0
    return count, sum(each.nbytes for each in _arrays(matrix))


def note(matrix: Any) -> None:
    """Record that a matrix's first upload has been charged."""
    _key(matrix)


def _are_same(arrays: list[NDArray[Any]], snapshot: list[NDArray[Any]]) -> bool:
    def bits(x: NDArray[Any]) -> NDArray[Any]:
        return np.ascontiguousarray(x).view(f"u{min(x.itemsize, 8)}")

    pairs = list(zip(arrays, snapshot))
    return all(a.dtype == b.dtype and np.array_equal(bits(a), bits(b)) for a, b in pairs)


def on_device(matrix: Any) -> sparray:
    if (guard := _valid_guard(matrix)) is not None:
        return guard.copy
    holder, form = _holder(matrix), (matrix.format, matrix.shape)
    uploads = _uploads.setdefault(_key(holder), {})
    known = uploads.get(form)
    if known is None or known.snapshot is None or not _are_same(_arrays(matrix), known.snapshot):
        # A snapshot doubles the host's memory, so keep one only where a guard was not enough.
        is_compared = known is not None or holder is not matrix
        snapshot = [each.copy() for each in _arrays(matrix)] if is_compared else None
        known = uploads[form] = _Upload(FORMATS.get(matrix.format, csr_array)(matrix), snapshot)
    if holder is matrix:
        _guard(matrix, _Lease(), known.copy)
    return known.copy
