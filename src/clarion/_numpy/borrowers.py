"""Deciding what a conversion to NumPy gives: the program gets a copy, and a library a loan."""

import dis
import functools
import re
import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any, Literal, TypeAlias

import numpy as np

from clarion._core.calls import UNKNOWN, Call
from clarion._core.ownership import owner_of
from clarion._numpy.ndarray import Array, add_methods

Need: TypeAlias = Literal["copy", "loan", "doubtful loan"]
"""A loan is doubtful if the borrower may be an f2py routine that assumes that it got a copy."""

_CONVERSION_KEYWORDS = {"a", "object", "dtype", "order", "copy", "device", "like", "subok", "ndmin"}
# These packages never write to what they convert, so they need no loan, which costs a snapshot.
_NEVER_WRITE = ("clarion", "dask")
_STORE_ITEM = dis.opmap["STORE_SUBSCR"]


def need_of(x: Array, frame: FrameType, names_dtype: bool) -> Need:
    """Decide what to give the code that converts ``x``: this frame, or a compiled callee of it."""
    asking = frame
    while _package_of(frame) == "numpy" and frame.f_back is not None:
        frame = frame.f_back
    package, call = _package_of(frame), Call(frame)
    callee = call.callee()
    if callee is not np.asarray:
        callee, arguments, keywords = _unwrapped(callee, call)
        if type(callee).__name__ == "fortran":
            is_given = _may_overwrite(callee.__doc__ or "", x, arguments, keywords)
            return "loan" if is_given else "copy"
    if package == "pandas":
        return "loan" if _pandas_would_share(frame) else "copy"
    if package not in _NEVER_WRITE and owner_of(frame.f_code.co_filename) == "library":
        return "loan"
    if callee is not UNKNOWN:
        return "loan" if _is_of_a_library(callee) else "copy"
    if (
        frame is not asking
        or package in _NEVER_WRITE
        or _looks_like_conversion(x, call, names_dtype)
    ):
        return "copy"
    return "doubtful loan" if names_dtype else "loan"


def _unwrapped(callee: Any, call: Call) -> tuple[Any, tuple[Any, ...], Mapping[str, Any]]:
    """The function that is running, seen through ``list(map(...))`` and ``partial``."""
    arguments, keywords = call.arguments() or (), call.keywords() or {}
    if arguments and type(arguments[0]) is map and _home_of(callee) == "builtins":
        callee, arguments, keywords = arguments[0].__reduce__()[1][0], (), {}
    while isinstance(callee, functools.partial):
        arguments, keywords = (*callee.args, *arguments), {**callee.keywords, **keywords}
        callee = callee.func
    return callee, arguments, keywords


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _home_of(callee: Any) -> str:
    """The top-level package of a function, a class or a method."""
    owner = getattr(callee, "__objclass__", None) or type(getattr(callee, "__self__", callee))
    return str(getattr(callee, "__module__", None) or owner.__module__).partition(".")[0]


def _is_of_a_library(callee: Any) -> bool:
    # NumPy's other functions that write to an argument dispatch to us, or refuse our arrays.
    if callee is np.nditer or callee is np.nested_iters:
        return True
    if isinstance(callee, type) and issubclass(callee, np.ndarray):
        return False
    home = _home_of(callee)
    return home not in ("numpy", "clarion") and home not in sys.stdlib_module_names


def _looks_like_conversion(x: Array, call: Call, names_dtype: bool) -> bool:
    """Whether the arguments would suit ``np.asarray``."""
    first, *others = call.arguments() or (UNKNOWN,)
    keywords = call.keywords() or {}
    if others and first is x and others[0] is UNKNOWN:
        others[0] = None
    return (
        (first is x or first is UNKNOWN or isinstance(first, list | tuple))
        and all(each is None or isinstance(each, str | type | np.dtype) for each in others)
        and keywords.keys() <= _CONVERSION_KEYWORDS
        and (not names_dtype or bool(others) or "dtype" in keywords)
    )


# These libraries protect a NumPy array by copying it, but assume that any other array was copied
# by its conversion. A loan would let them change what they leave alone in a NumPy program.


def _pandas_would_share(frame: FrameType) -> bool:
    """From version 3, pandas keeps a caller's NumPy array only if told ``copy=False``."""
    if int(sys.modules["pandas"].__version__.partition(".")[0]) < 3:
        return True
    while _package_of(frame) in ("pandas", "numpy") and frame.f_back is not None:
        frame = frame.f_back
    call = Call(frame)
    if call.callee() is None:
        return False
    if (keywords := call.keywords()) is None:
        return True
    copy = keywords.get("copy")
    return copy is UNKNOWN or any(each is False for each in (copy, *(call.arguments() or ())))


def _may_overwrite(
    doc: str, x: Array, arguments: tuple[Any, ...], keywords: Mapping[str, Any]
) -> bool:
    """Whether one of f2py's routines, with this docstring, would work in a NumPy array's memory."""
    routine, names, written, defaults = _parsed(doc)
    given = {**dict(zip(names, arguments)), **keywords}
    places = [name for name, value in given.items() if value is x]
    places = places or [name for name, value in given.items() if value is UNKNOWN]
    flags = {name: given.get(f"overwrite_{name}", defaults.get(name, True)) for name in places}
    if all(flags.values()) and (places or not defaults):
        # f2py would quietly work in a copy.
        if places and written.issuperset(places) and x.flags.forc and not x.flags.writeable:
            raise ValueError(f"{routine} writes to its argument {places[0]}, which is read-only")
        return True
    if asked := [name for name in places if flags[name] and f"overwrite_{name}" in given]:
        raise TypeError(
            f"{routine} may overwrite its argument {asked[0]} but not all of the others, and "
            "Clarion cannot tell which one this array is: pass each in a variable of its own"
        )
    return False


@functools.lru_cache(maxsize=256)
def _parsed(doc: str) -> tuple[str, list[str], set[str], dict[str, bool]]:
    """A routine's name, its parameters, those that it writes, and its ``overwrite_`` defaults."""
    results, _, signature = doc.strip().partition("\n")[0].rpartition("=")
    routine, *names = re.findall(r"\w+", signature) or [""]
    flags = [each.removeprefix("overwrite_") for each in names if each.startswith("overwrite_")]
    are_set = re.findall(r"^overwrite_(\w+) : .*\n\s+Default\W+1", doc, re.MULTILINE)
    written = {*re.findall(r"\w+", results), *re.findall(r" and (\w+) storage", doc)}
    return routine, names, written, {name: name in are_set for name in flags}


def _check_row_move(self: Array) -> None:
    """Refuse ``a[i] = a[j]`` from NumPy's shuffle, whose swaps of views would lose rows."""
    frame = sys._getframe(1)
    if frame.f_code.co_code[frame.f_lasti] == _STORE_ITEM:
        return
    call = Call(frame)
    if "shuffle" in (call.name(), getattr(_unwrapped(call.callee(), call)[0], "__name__", None)):
        raise TypeError(
            "NumPy's shuffle would duplicate the rows of a Clarion array: use "
            "clarion.random.default_rng().shuffle(a), or a[...] = rng.permutation(a)"
        )


add_methods(_check_row_move=_check_row_move)
