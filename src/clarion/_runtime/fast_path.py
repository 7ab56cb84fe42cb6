"""Recording a unary or binary operation that the trie already knows, in a single call.

Each function here does what :meth:`Tape.record` does, at less than half of the cost, and falls
back to the general path, ``otherwise``, on a cache miss. None of them ever waits.
"""

from collections.abc import Callable
from sys import _getframe
from typing import Any

from clarion._compiler.operations import Operation
from clarion._core.callsite import OWN_PACKAGES
from clarion._runtime.tape import Handle

_Function = Callable[..., Any]


def unary(operation: Operation, otherwise: _Function) -> _Function:
    def function(x: Any, /, out: Any = None, **options: Any) -> Any:
        if out is not None or options or not isinstance(x, Handle):
            return otherwise(x, out, **options)
        storage = x._storage
        tape = storage.runtime.only_tape or storage.runtime.current.tape
        frame = _getframe(1)
        while frame.f_globals.get("__package__") in OWN_PACKAGES and frame.f_back is not None:
            frame = frame.f_back
        try:
            del tape.is_free
            holds_lock = True
        except AttributeError:
            return otherwise(x, out)
        try:
            if storage.known_to is tape or tape.adopt(x):
                node = tape.node.children[
                    operation, None, storage.slot, x._layout, x._offset - storage.base
                ]
                if node.is_early or tape.goes_on(frame):
                    result = type(x)()
                    result._storage = storage = tape.results[node.position]
                    result._layout = node.layout
                    result._offset = 0
                    storage.nbytes = node.layout.nbytes
                    tape.node = node
                    tape.sites.append((frame.f_code, frame.f_lasti))
                    return result
        except KeyError:
            pass
        finally:
            tape.is_free = True
            holds_lock = False  # noqa: F841
        return otherwise(x, out)

    return function


def binary(
    operation: Operation, otherwise: _Function, numbers: frozenset[type], reflected: bool
) -> _Function:
    """An operator method. ``numbers`` are the types of number that need no closer look."""

    def method(x: Any, y: Any) -> Any:
        storage, kind = x._storage, type(y)
        tape = storage.runtime.only_tape or storage.runtime.current.tape
        frame = _getframe(1)
        while frame.f_globals.get("__package__") in OWN_PACKAGES and frame.f_back is not None:
            frame = frame.f_back
        try:
            del tape.is_free
            holds_lock = True
        except AttributeError:
            return otherwise(x, y)
        try:
            if storage.known_to is tape or tape.adopt(x):
                slot, layout, offset = storage.slot, x._layout, x._offset - storage.base
                if kind in numbers:
                    node = tape.node.children[
                        (operation, None, None, kind, None, slot, layout, offset)
                        if reflected
                        else (operation, None, slot, layout, offset, None, kind, None)
                    ]
                    values = node.converters[0][1](y)
                elif (
                    kind is type(x)
                    and not reflected
                    and (y._storage.known_to is tape or tape.adopt(y))
                ):
                    storage = y._storage
                    node = tape.node.children[
                        operation, None, slot, layout, offset,
                        storage.slot, y._layout, y._offset - storage.base,
                    ]  # fmt: skip
                    values = None
                else:
                    raise KeyError
                if node.is_early or tape.goes_on(frame):
                    result = type(x)()
                    result._storage = storage = tape.results[node.position]
                    result._layout = node.layout
                    result._offset = 0
                    storage.nbytes = node.layout.nbytes
                    tape.node = node
                    if values:
                        tape.numbers += values
                    tape.sites.append((frame.f_code, frame.f_lasti))
                    return result
        except (KeyError, OverflowError):
            pass
        finally:
            tape.is_free = True
            holds_lock = False  # noqa: F841
        return otherwise(x, y)

    return method
