"""Giving compilers that read bytecode, such as Numba, the program's functions without hooks."""

from collections.abc import Iterator, Mapping, Sequence
from types import CodeType, FunctionType
from typing import Any

from clarion._drop_in.rewriting import Source, codes_in
from clarion._native.drop_in import Guarded, Proxy


def prepare(callee: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> bool:
    """Prepare for a call into a compiler. Return whether any argument had its hooks removed."""
    _give_real_globals(callee, set())
    restored = [_restore(x) for each in (*arguments, *options.values()) for x in _functions(each)]
    return any(restored)


def _functions(value: Any) -> Iterator[FunctionType]:
    if isinstance(value, FunctionType):
        yield value
    elif isinstance(value, staticmethod | classmethod):
        yield from _functions(value.__func__)
    elif isinstance(value, property):
        yield from (x for each in (value.fget, value.fset) for x in _functions(each))
    elif isinstance(value, type):
        members = [x for base in value.__mro__ for x in vars(base).values()]
        yield from (x for each in members if not isinstance(each, type) for x in _functions(each))


def _restore(function: FunctionType) -> bool:
    code = function.__code__
    statements = (x for each in codes_in(code) for x in each.co_consts if type(x) is Guarded)
    statement = next(statements, None)
    if statement is not None:
        function.__code__ = _original(code, statement.source)
    return statement is not None


def _original(code: CodeType, source: Source) -> CodeType:
    """Find the same function in the code without hooks. Columns tell apart lambdas on one line."""
    places, name = set(code.co_positions()), (code.co_qualname, code.co_firstlineno)
    found = [x for x in codes_in(source.original) if (x.co_qualname, x.co_firstlineno) == name]
    return max(found, key=lambda each: len(places.intersection(each.co_positions())))


def _give_real_globals(compiled: Any, seen: set[int]) -> None:
    """Replace proxies by real arrays in the globals and closure of a compiled function.

    Numba reads those as constants. The compiled functions that it calls are treated the same way.
    """
    function = getattr(compiled, "py_func", None)
    if not isinstance(function, FunctionType) or id(function) in seen:
        return
    seen.add(id(function))
    names = function.__globals__
    for name in {x for code in codes_in(function.__code__) for x in code.co_names} & names.keys():
        if type(names[name]) is Proxy:
            names[name] = names[name].__array__()
        elif type(names[name]).__module__.startswith("numba."):
            _give_real_globals(names[name], seen)
    for cell in function.__closure__ or ():
        try:
            value = cell.cell_contents
        except ValueError:
            continue
        if type(value) is Proxy:
            cell.cell_contents = value.__array__()
