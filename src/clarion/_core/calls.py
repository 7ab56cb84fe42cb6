"""Which function a frame is calling, and with what, as far as its bytecode tells.

A compiled function has no frame of its own, so this is the only way to learn that it is running.
Names, attributes and items are looked up again. None of the program's code is run.
"""

import bisect
import dis
import functools
import inspect
import sys
from collections.abc import Mapping
from types import CodeType, FrameType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple, TypeAlias

UNKNOWN: Any = object()
"""Stands for a value that only running the code again would give."""

# A kind of expression, and then its parts.
_Expression: TypeAlias = tuple[Any, ...]
_OPAQUE, _NULL = ("opaque",), ("null",)
_NO_KEYWORDS: _Expression = ("constant", {})

_LOCAL_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_NAME")
_WITHOUT_RESULT = ("POP_", "STORE_", "DELETE_", "JUMP", "NOP", "NOT_TAKEN", "EXTENDED_ARG")
_ENDS = ("JUMP_FORWARD", "JUMP_BACKWARD", "RETURN_VALUE", "RETURN_CONST", "RAISE_", "RERAISE")
_MOST_CACHED = 1024


class _Written(NamedTuple):
    """A call as it is written."""

    callee: _Expression
    arguments: _Expression
    keywords: _Expression


# Keyed by id, since hashing code is slow. An entry keeps its code alive, so the id stays unique.
_cache: dict[int, tuple[CodeType, list[int], dict[int, _Written]]] = {}


class Call:
    """The call that a frame is making. What cannot be looked up is ``UNKNOWN``."""

    def __init__(self, frame: FrameType) -> None:
        code = frame.f_code
        if (found := _cache.get(id(code))) is None:
            if len(_cache) >= _MOST_CACHED:
                _cache.clear()
            found = _cache[id(code)] = (code, *_calls_in(code))
        _, offsets, calls = found
        # `f_lasti` may point into the caches behind its instruction.
        self._written = calls.get(offsets[bisect.bisect_right(offsets, frame.f_lasti) - 1])
        self._frame = frame

    def callee(self) -> Any:
        """The function being called, or None if the frame is not at a call."""
        return self._written and _value(self._written.callee, self._frame)

    def name(self) -> str | None:
        """The name of the method or attribute that is called, even if its owner is unknown."""
        callee = self._written.callee if self._written else _OPAQUE
        return str(callee[2]) if callee[0] == "attribute" else None

    def arguments(self) -> tuple[Any, ...] | None:
        """The positional arguments, or None if not even their number is known."""
        found = self._written and _value(self._written.arguments, self._frame)
        return tuple(found) if type(found) in (tuple, list) else None  # type: ignore[arg-type]

    def keywords(self) -> Mapping[str, Any] | None:
        """The keyword arguments, or None if not even their names are known."""
        found = self._written and _value(self._written.keywords, self._frame)
        return found if type(found) is dict else None


# Reading the bytecode


def _calls_in(code: CodeType) -> tuple[list[int], dict[int, _Written]]:
    """Follow the stack through the code. Return all instructions' offsets, and the calls."""
    offsets: list[int] = []
    calls: dict[int, _Written] = {}
    at_targets: dict[int, list[_Expression]] = {}
    stack: list[_Expression] | None = []
    names: tuple[str, ...] = ()
    for each in dis.get_instructions(code):
        offsets.append(each.offset)
        stack = _merged(stack, at_targets.pop(each.offset, None))
        if each.opcode in dis.hasjrel and each.argval > each.offset:
            _skip(jumped := stack.copy(), each, jumps=True)
            at_targets[each.argval] = _merged(jumped, at_targets.get(each.argval))
        if each.opname == "KW_NAMES":
            names = code.co_consts[each.arg or 0]
        elif each.opname in ("CALL", "CALL_KW", "CALL_FUNCTION_EX"):
            calls[each.offset], names = _pop_call(stack, each, names), ()
            stack.append(("call", *calls[each.offset]))
            if sys.version_info < (3, 12) and each.opname == "CALL":
                # The PRECALL before it may make the call itself.
                calls[offsets[-2]] = calls[each.offset]
        elif each.opname.startswith(_ENDS):
            stack = None
        elif each.opname != "PRECALL":
            _follow(stack, each)
    return offsets, calls


def _merged(one: list[_Expression] | None, other: list[_Expression] | None) -> list[_Expression]:
    """Merge the stacks of two paths that meet. In an exception handler only the top is known."""
    if one is None or other is None:
        return one or other or []
    return [x if x is y else _OPAQUE for x, y in zip(one[::-1], other[::-1])][::-1]


def _pop(stack: list[_Expression], count: int) -> list[_Expression]:
    return [stack.pop() if stack else _OPAQUE for _ in range(count)][::-1]


def _pop_call(stack: list[_Expression], call: dis.Instruction, names: tuple[str, ...]) -> _Written:
    keywords: _Expression
    if call.opname == "CALL_FUNCTION_EX":
        keywords = _pop(stack, 1)[0] if call.arg != 0 else _NULL
        first, second, arguments = _pop(stack, 3)
    else:
        if call.opname == "CALL_KW":
            names = _pop(stack, 1)[0][1]
        first, second, *given = _pop(stack, 2 + (call.arg or 0))
        count = len(given) - len(names)
        arguments, keywords = ("tuple", given[:count]), ("dict", names, given[count:])
    callee = second if first is _NULL else first
    return _Written(callee, arguments, _NO_KEYWORDS if keywords is _NULL else keywords)


def _follow(stack: list[_Expression], each: dis.Instruction) -> None:
    name, value, count = each.opname, each.argval, each.arg or 0
    if name in ("LOAD_CONST", "LOAD_SMALL_INT"):
        stack.append(("constant", value))
    elif name.startswith(_LOCAL_LOADS):
        stack += [("local", x) for x in (value if isinstance(value, tuple) else (value,))]
    elif name == "STORE_FAST_LOAD_FAST":
        stack[-1:] = [("local", value[1])]
    elif name == "LOAD_GLOBAL":
        pushed = [("global", value), *[_NULL] * (count & 1)]
        stack += pushed if sys.version_info >= (3, 13) else pushed[::-1]
    elif name in ("LOAD_ATTR", "LOAD_METHOD"):
        stack.append(("attribute", *_pop(stack, 1), value))
        stack += [_NULL] * dis.stack_effect(each.opcode, each.arg)
    elif name == "PUSH_NULL":
        stack.append(_NULL)
    elif name == "BINARY_SUBSCR" or (name == "BINARY_OP" and each.argrepr == "[]"):
        stack.append(("item", *_pop(stack, 2)))
    elif name == "BUILD_TUPLE":
        stack.append(("tuple", _pop(stack, count)))
    elif name == "BUILD_MAP" and not count:
        stack.append(_NO_KEYWORDS)
    elif name == "DICT_MERGE":
        earlier, added = _pop(stack, 2)
        stack.append(added if earlier is _NO_KEYWORDS else _OPAQUE)
    elif name == "SWAP":
        top = _pop(stack, count)
        stack += [top[-1], *top[1:-1], top[0]]
    else:
        _skip(stack, each, jumps=False)


def _skip(stack: list[_Expression], each: dis.Instruction, jumps: bool) -> None:
    """Apply the stack effect of an instruction whose result, if any, cannot be looked up."""
    growth = dis.stack_effect(each.opcode, each.arg, jump=jumps)
    replaced = growth <= 0 and not each.opname.startswith(_WITHOUT_RESULT)
    _pop(stack, replaced - growth)
    stack += [_OPAQUE] * max(growth, replaced)


# Looking values up


def _value(expression: _Expression, frame: FrameType) -> Any:
    match expression:
        case ("constant", value):
            return value
        case ("local", name):
            found = _local(frame, name)
            return _value(("global", name), frame) if found is UNKNOWN else found
        case ("global", name):
            return frame.f_globals.get(name, frame.f_builtins.get(name, UNKNOWN))
        case ("attribute", owner, name):
            return _attribute(_value(owner, frame), name)
        case ("item", owner, key):
            return _item(_value(owner, frame), _value(key, frame))
        case ("tuple", items):
            return tuple([_value(each, frame) for each in items])
        case ("dict", names, items):
            return {name: _value(each, frame) for name, each in zip(names, items)}
        case ("call", callee, arguments, keywords):
            function = _value(callee, frame)
            if any(function is each for each in (getattr, map, functools.partial)):
                return _result(function, _value(arguments, frame), _value(keywords, frame))
    return UNKNOWN


def _result(function: Any, arguments: Any, keywords: Any) -> Any:
    """Evaluate ``getattr``, ``map`` or ``partial``, which only find or wrap a function."""
    if type(arguments) is not tuple or not arguments or type(keywords) is not dict:
        return UNKNOWN
    if function is getattr:
        return _attribute(*arguments[:2]) if type(arguments[1]) is str else UNKNOWN
    if not callable(arguments[0]):
        return UNKNOWN
    return map(arguments[0], ()) if function is map else function(*arguments, **keywords)


def _local(frame: FrameType, name: str) -> Any:
    variables, code = frame.f_locals, frame.f_code
    found = variables[name] if name in variables else UNKNOWN  # noqa: SIM401  Any mapping will do.
    # Before Python 3.13 a function's frame keeps this copy, which would keep its arrays alive.
    # One more reference than the frame's and ours is that of the program's own `locals()`.
    is_copy = type(variables) is dict and code.co_flags & inspect.CO_OPTIMIZED
    if is_copy and sys.getrefcount(variables) <= 3:
        for each in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            variables.pop(each, None)
    return found


def _attribute(owner: Any, name: str) -> Any:
    if owner is UNKNOWN:
        return UNKNOWN
    if type(owner) is ModuleType and name in vars(owner):
        return vars(owner)[name]
    found = inspect.getattr_static(owner, name, UNKNOWN)
    if isinstance(found, MemberDescriptorType):
        return getattr(owner, name, UNKNOWN)
    if isinstance(found, staticmethod | classmethod):
        return found.__func__
    return UNKNOWN if hasattr(type(found), "__get__") and not callable(found) else found


def _item(owner: Any, key: Any) -> Any:
    if type(owner) is dict and type(key) in (str, int):
        return owner.get(key, UNKNOWN)
    if type(owner) in (list, tuple) and type(key) is int and -len(owner) <= key < len(owner):
        return owner[key]
    return UNKNOWN
