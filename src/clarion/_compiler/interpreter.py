"""The kernel that interprets small work, and the cases that its instructions choose among.

A case is one operation on one class of dtypes, with the arithmetic of a fused kernel. A kernel
with every case would take a minute to compile, so each has those that the program has needed.
"""

import threading
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from clarion._compiler.instructions import Target
from clarion._compiler.operations import ARG_REDUCTIONS, INDEXING, PRODUCT, REDUCTIONS, Operation
from clarion._compiler.scalar import casts
from clarion._compiler.scalar.elementwise import apply
from clarion._compiler.scalar.emit import Scope, helper_definitions
from clarion._compiler.scalar.formulas import Formula
from clarion._compiler.scalar.ir import Graph, Parts, Value, select
from clarion._compiler.scalar.reducers import reducer
from clarion._compiler.schedule import cpu_source
from clarion._compiler.schedule.cpu_tuning import WIDTH
from clarion._compiler.schedule.kernel import KernelSource, named_source
from clarion._compiler.templates import Templates
from clarion._core import dtypes
from clarion._core.dtypes import (
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT32,
    UINT64,
    DType,
)
from clarion._native import INTERPRETER_BUFFERS, INTERPRETER_INLINE_WORDS, Loop, Role

# NumPy works out a name anew each time that it is asked.
_NAMES = {dtype: dtype.name for dtype in dtypes.ALL}
_fill = Templates(__package__, "interpreter.cl").fill
_NONE, _MOVE, _PAIR_BYTES = -1, 0, 16
# For a compiler that cannot take one long switch.
_CASES_PER_SHORT_SWITCH = 24

# By the kind of a dtype: what an interpreter gets together with any other case for that dtype.
_ARITHMETIC = "add subtract multiply negative"
_ORDER = "equal not_equal less less_equal greater greater_equal maximum minimum absolute"
_BITS = "bitwise_and bitwise_or bitwise_xor left_shift right_shift"
_COMMON = {
    "b": "bitwise_and bitwise_or invert maximum minimum",
    "i": f"{_ARITHMETIC} {_ORDER} {_BITS} floor_divide remainder",
    "u": f"{_ARITHMETIC} {_ORDER} {_BITS}",
    "f": f"{_ARITHMETIC} {_ORDER} divide square sqrt",
    "c": _ARITHMETIC,
}
# These come together too.
_FUNCTIONS = ("exp", "log", "sin", "cos")


class Case(NamedTuple):
    """``stage`` is "map", or for a reduction "start", "merge" or "finish". Dtypes are by name."""

    stage: str
    operation: str
    operands: tuple[str, ...]
    result: str


# A case's number is its place here. The first copies, and the second stands for values of 16 bytes.
_cases = [Case("map", "move", (), ""), Case("map", "pairs", (), "")]
_numbers = {case: number for number, case in enumerate(_cases)}
_lock = threading.Lock()


def _number(stage: str, operation: str, operands: Iterable[DType], result: DType) -> int:
    case = Case(stage, operation, tuple([_NAMES[_held_as(x)] for x in operands]), _NAMES[result])
    with _lock:
        if case not in _numbers:
            _numbers[case] = len(_cases)
            _cases.append(case)
        return _numbers[case]


def _held_as(dtype: DType) -> DType:
    """Integers are computed in 64 bits. Storing one drops the bits that its dtype lacks."""
    return {"i": INT64, "u": UINT64}.get(dtype.kind, dtype)


def _map(operation: str, operands: Sequence[DType], result: DType) -> int:
    return _number("map", operation, operands, _held_as(result))


def _move(dtype: DType) -> int:
    return _MOVE + (dtype.itemsize == _PAIR_BYTES)


def _cast(source: DType, target: DType) -> int:
    if source is target or (source.kind in "iu" and target.kind in "iu"):
        return _move(source)
    # The range in which a float saturates depends on the integer's size.
    is_narrow = source.kind in "fc" and target.kind in "iu" and np.can_cast(target, INT32)
    result = INT32 if is_narrow else INT64 if target is UINT32 else _held_as(target)
    return _number("map", "cast", [source], result)


def _cast_if_needed(source: DType, target: DType) -> int:
    is_widening = source.kind in "iu" and target.kind in "iu" and np.can_cast(source, target)
    return _NONE if source is target or is_widening else _cast(source, target)


def choose_cases(loop: Loop, given: Sequence[DType | None], out: DType) -> None:
    """Tell a loop its cases, if it can be interpreted. ``given`` has None for each number."""
    operation, types = loop.operation, loop.dtypes
    if isinstance(operation.name, Formula):
        return
    if operation.role is Role.POSITIONAL:
        given = [*given, INT64]
    # A kernel is given a number for a float16 as a float32.
    sources = [
        (FLOAT32 if wanted is FLOAT16 else wanted) if own is None else own
        for own, wanted in zip(given, types)
    ]
    before = list(map(_cast_if_needed, sources, types))
    operands, weight = types[: len(given)], max(operation.cost, 1)
    if operation.role is Role.EMPTY:
        loop.interpret_with([], _MOVE, _NONE, _NONE, 0, 0)
    elif operation.name in ("cast", "position"):
        loop.interpret_with([_NONE], _cast(sources[0], out), _NONE, _NONE, 0, weight)
    elif operation.role in (Role.GATHER, Role.SCATTER):
        loop.interpret_with(before, _move(out), _NONE, _NONE, 0, weight)
    elif operation is PRODUCT or REDUCTIONS.get(operation.name) is operation:
        _choose_reduction(loop, operation, before, operands, out)
    else:
        after = _NONE if types[-1] is out else _cast(types[-1], out)
        compute = _map(operation.name, operands, types[-1])
        loop.interpret_with(before, compute, _NONE, after, 0, weight)


def _choose_reduction(
    loop: Loop, operation: Operation, before: list[int], operands: Sequence[DType], out: DType
) -> None:
    dtype, name = operands[0], "sum" if operation is PRODUCT else operation.name
    start = finish = _move(dtype)
    size = dtype.itemsize
    if name in ARG_REDUCTIONS:
        if dtype.kind == "c":
            return
        start, finish = (_number(x, name, [dtype], INT64) for x in ("start", "finish"))
        size = _PAIR_BYTES
    elif operation is PRODUCT:
        start = _map("multiply", operands, dtype)
    elif name.endswith("_prod"):
        start = _number("start", name, [dtype], dtype)
    if name == "sum" and dtype.kind in "fc":
        finish = _number("finish", name, [dtype], out)
    plain = {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}.get(name)
    merge = _map(plain, [dtype] * 2, dtype) if plain else _number("merge", name, [dtype], dtype)
    loop.interpret_with(before, start, merge, finish, size, 1)


def basic_cases(fp64: bool) -> set[int]:
    """What every interpreter has. Most programs need no more, and so find theirs on the disk."""
    types = [BOOL, INT64, FLOAT32, FLOAT64][: 3 + fp64]
    found = {_map(name, [INT64] * 2, INT64) for name in INDEXING}
    return with_common_cases(
        found | {_cast(source, target) for source in types for target in types}
    )


def with_common_cases(numbers: Collection[int]) -> set[int]:
    """Add the cases that work like this is likely to need next."""
    found, cases = {_MOVE, *numbers}, [_cases[number] for number in numbers]
    for dtype in {dtypes.canonical(name) for case in cases for name in case.operands}:
        names = _COMMON[dtype.kind].split()
        if dtype.kind == "f" and any(
            case.operation in _FUNCTIONS and case.result == _NAMES[dtype] for case in cases
        ):
            names += _FUNCTIONS
        for name in names:
            ufunc = getattr(np, name)
            *operands, result = ufunc.resolve_dtypes((dtype,) * ufunc.nin + (None,))
            found.add(_map(name, operands, result))
        found.add(_map("where", [BOOL, dtype, dtype], dtype))
        if dtype in (FLOAT32, FLOAT64):
            found.add(_number("finish", "sum", [dtype], dtype))
    return found


def write(numbers: Collection[int], target: Target) -> tuple[KernelSource, int, list[int]]:
    """Return a kernel's source, its group size, and its own number for each case or else -1."""
    is_cpu = target.schedule == "cpu"
    width, group_size = (WIDTH, 1) if is_cpu else (1, target.group_size)
    ordered = sorted(numbers, key=_cases.__getitem__)
    own, bodies, values = [_NONE] * len(_cases), [], list[Value]()
    has_pairs = _MOVE + 1 in numbers
    for place, number in enumerate(ordered, 1):
        own[number], case = place, _cases[number]
        if not case.operands:
            continue
        graph, scope = Graph(), Scope(width)
        names = scope.compute(_words_of(case, graph))
        scope.lines += [f"r{part} = {name};" for part, name in enumerate(names)]
        label = " ".join([case.stage, case.operation, *case.operands])
        bodies.append(_fill("case", number=place, name=label, body=scope.lines))
        if len(bodies) % _CASES_PER_SHORT_SWITCH == 0:
            bodies.append(_fill("next_switch", head="*at" if is_cpu else "head"))
        values += graph.values.values()
        has_pairs |= _NAMES[COMPLEX128] in (*case.operands, case.result) or "arg" in case.operation
    if has_pairs:
        own[_MOVE + 1] = own[_MOVE]
    buffers = [f"buffer{number}" for number in range(INTERPRETER_BUFFERS)]
    has_doubles = any(value.dtype is FLOAT64 for value in values)
    text = _fill(
        "kernel",
        extensions=["#pragma OPENCL EXTENSION cl_khr_fp64 : enable"] * has_doubles,
        helpers=[cpu_source.prelude()] * is_cpu + helper_definitions(values, width),
        inline_words=INTERPRETER_INLINE_WORDS,
        group_size=group_size,
        parameters=[f"global uchar *{name}," for name in buffers],
        has_pairs=int(has_pairs),
        body=_fill(
            target.schedule,
            cases=bodies,
            inline_words=INTERPRETER_INLINE_WORDS,
            buffer_count=len(buffers),
            listing=[f"buffers[{number}] = {name};" for number, name in enumerate(buffers)],
        ),
    )
    return named_source("interpreter", [text], len(buffers)), group_size, own


def _words_of(case: Case, graph: Graph) -> Sequence[Value]:
    """The words of a case's result."""
    types, result = list(map(dtypes.canonical, case.operands)), dtypes.canonical(case.result)
    x, y, z = ([graph.variable(f"{name}{part}", UINT64) for part in (0, 1)] for name in "xyz")
    if case.stage == "map":
        operands = list(map(_from_words, (x, y, z), types))
        return _to_words(apply(case.operation, operands, result), result)
    dtype, is_arg = types[0], case.operation in ARG_REDUCTIONS
    position = (y[0].bits_as(INT64),)
    how = reducer(case.operation, [_from_words(x, dtype), position])

    def state(words: Sequence[Value]) -> Parts:
        return _from_words(words, dtype) + ((words[1].bits_as(INT64),) if is_arg else ())

    if case.stage == "finish" and case.operation == "sum" and dtype.kind in "fc":
        # A sum starts from zero, so that of -0.0 is 0.0. Rusticl would drop an addition of zero.
        return _to_words(tuple(select(part.eq(0), 0, part) for part in state(x)), dtype)
    if case.stage == "finish":
        return x[1:] if is_arg else _to_words(how.merge(how.identity, state(x)), dtype)
    parts = how.inputs if case.stage == "start" else how.merge(state(x), state(y))
    if is_arg:
        return [*_to_words(parts[:1], dtype), parts[1].bits_as(UINT64)]
    return _to_words(parts, dtype)


def _from_words(words: Sequence[Value], dtype: DType) -> Parts:
    stored = casts.memory_type(dtype)
    words = [words[0], words[0] >> 32] if dtype is COMPLEX64 else words[: casts.part_count(dtype)]
    return tuple(
        casts.from_memory(word.to(dtypes.unsigned(stored)).bits_as(stored), dtype) for word in words
    )


def _to_words(parts: Parts, dtype: DType) -> Sequence[Value]:
    stored = [casts.to_memory(part, dtype) for part in parts]
    words = [
        (each.bits_as(dtypes.unsigned(each.dtype)) if each.dtype.kind == "f" else each).to(UINT64)
        for each in stored
    ]
    return [words[0] | words[1] << 32] if dtype is COMPLEX64 else words
