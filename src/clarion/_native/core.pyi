"""The native core's names. Under "From Python" are the methods that a subclass must provide."""

import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextvars import ContextVar
from enum import IntFlag
from types import CodeType
from typing import Any, NoReturn, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

_DType: TypeAlias = np.dtype[Any]
_Shape: TypeAlias = tuple[int, ...]
_Site: TypeAlias = tuple[CodeType, int]
_Sizes: TypeAlias = tuple[_Shape, _Shape | None, _Shape | None]
_Field: TypeAlias = tuple[int, int] | tuple[int, None, int]
_Array = TypeVar("_Array", bound=Handle)
_Result = TypeVar("_Result")
_View = TypeVar("_View", bound=tuple[int, _DType, int, _Shape, bool])
_Param = TypeVar("_Param", bound=tuple[int, _DType])

# symbols.pxi

class Trace:
    def close(self) -> None: ...

# Declared as an int, since the planner uses it as one. It is no real subclass, because C code
# could then read its value without adding a guard.
class Symbol(int):
    register: int

def example(x: int) -> int: ...
def examples(items: tuple[Any, ...]) -> tuple[Any, ...]: ...
def least(first: int, *others: int) -> int: ...
def greatest(first: int, *others: int) -> int: ...

# expressions.pxi

REDUCING: set[str]

class Expression:
    operation: str
    dtype: _DType
    operands: tuple[Expression, ...]
    leaf: Any
    phase: int
    def __init__(
        self, operation: str, dtype: _DType, operands: tuple[Expression, ...] = (), leaf: Any = None
    ) -> None: ...

def walk(roots: Iterable[Expression]) -> list[Expression]: ...

class Rewriter:
    known: dict[object, Expression]
    def copy(
        self, root: Expression, replace: Callable[[Expression], Expression | None]
    ) -> Expression: ...

# layouts.pxi

MAX_DIMENSIONS: int

class Layout:
    dtype: _DType
    shape: _Shape
    strides: _Shape
    size: int
    nbytes: int
    writeable: bool
    is_scalar: bool
    def restrided(self, shape: Sequence[int], strides: Sequence[int]) -> Layout: ...
    def permuted(self, axes: Sequence[int]) -> Layout: ...
    def is_dense(self, order: Iterable[int]) -> bool: ...

def check_dimensions(ndim: int) -> None: ...
def layout_of(
    shape: _Shape, strides: _Shape, dtype: _DType, writeable: bool = True, is_scalar: bool = False
) -> Layout: ...
def dense_layout(
    shape: _Shape, dtype: _DType, order: Iterable[int] | None = None, is_scalar: bool = False
) -> Layout: ...
def memory_order(ndim: int, all_strides: Sequence[_Shape]) -> _Shape: ...
def broadcast_shape(shapes: Sequence[_Shape]) -> _Shape: ...
def broadcast_strides(layout: Layout, shape: _Shape) -> _Shape: ...

# sites.pxi

OWN_PACKAGES: frozenset[str]

def caller() -> _Site: ...
def stack_of(thread: int) -> list[tuple[str, str, int]]: ...

# queues.pxi

DRIVER_CALLS: tuple[str, ...]
MAX_IN_FLIGHT: int
interceptors: list[Callable[[str], None]]
timers: list[object]

def set_driver_call(name: str, address: int) -> int: ...
def launches() -> int: ...
def announce(name: str) -> None: ...
def in_pyopencl(event: Any) -> Any: ...

class CompiledKernel:
    handle: Any
    max_group_size: int
    before_launch: Callable[[_Sizes], None] | None
    checked: Any
    lock: threading.RLock
    def __init__(
        self,
        handle: Any,
        max_group_size: int,
        before_launch: Callable[[_Sizes], None] | None = None,
        checked: Any = None,
    ) -> None: ...

class Buffer:
    handle: Any
    nbytes: int
    write: tuple[Any, Any] | None
    reads: dict[Any, Any]
    unset: Any
    requested: int
    reusable_bytes: int
    stamp: int
    site: _Site
    home: NDArray[np.uint8] | None
    released: Released
    is_fixed: bool
    is_leaving: bool

class Queue:
    _handle: Any
    _in_flight: deque[Any]
    is_timing: bool
    skips_timing: bool
    shares_events: bool
    _poll_nanoseconds: int
    def flush(self) -> None: ...
    def _close_event(self) -> None: ...
    def _prepare(self, reads: Sequence[Buffer], writes: Sequence[Buffer]) -> list[Any] | None: ...
    def _note(self, event: Any, reads: Sequence[Buffer], writes: Sequence[Buffer]) -> None: ...
    def launch(
        self,
        kernel: CompiledKernel,
        sizes: _Sizes,
        arguments: Sequence[Any],
        reads: Sequence[Buffer],
        writes: Sequence[Buffer],
        receipts: list[Any],
    ) -> None: ...
    # From Python: _failure, _marker, _set_arguments, _set_timing, _wait_for_older_half, finish

# memory.pxi

def size_class(nbytes: int) -> int: ...

class Released:
    nbytes: int
    def give_back(self, buffer: Buffer) -> None: ...
    def drain(self) -> list[Any]: ...

class Block:
    allocation: Any
    user: Callable[[], Storage | None] | None

class Pool:
    _released: Released
    leases: dict[object, Collection[Any]]
    limit: int
    max_allocation: int
    _in_use: int
    _peak: int
    _hits: int
    cache_limit: int | None
    is_overlapping: bool
    def is_large(self, nbytes: int) -> bool: ...
    def now(self) -> int: ...
    def block(
        self,
        nbytes: int,
        site: _Site,
        kind: str = "device",
        pooled: bool = True,
        writer: Queue | None = None,
    ) -> Block: ...
    # From Python: _from_cache, _new_allocation, _unless_it_holds_up, collect, retrying

class Storage:
    runtime: Any
    nbytes: int
    block: Block | None
    failure: Exception | None
    exposures: int
    checks: frozenset[Any]
    memmap: np.memmap[Any, Any] | None
    loans: Any
    selected: Any
    holders: int
    readers: int
    writer: Any
    slot: int
    def __init__(self, runtime: Runtime, nbytes: int) -> None: ...
    def check_is_on(self, runtime: Runtime) -> None: ...
    def before_write(self) -> None: ...
    def start(self) -> None: ...
    def settle(self) -> None: ...

# launches.pxi

watchers: list[Any]

class Arguments:
    def base(self, slot: int) -> int: ...
    def snapshot(self) -> Sequence[int]: ...

class Launch:
    items: int
    slots: list[int]
    fields: list[_Field]
    group_size: int
    read_only: int
    nbytes: int
    def __init__(
        self,
        items: int,
        group_size: int,
        slots: list[int],
        read_only: int,
        counters: int,
        buffers: int,
        fields: list[_Field],
    ) -> None: ...
    def geometry(self, given: Arguments) -> bytes: ...
    def packed(self, given: Arguments) -> tuple[_Sizes, bytes]: ...

class Launcher:
    pool: Pool
    queue: Queue
    def __init__(self, pool: Pool, queue: Queue) -> None: ...
    def lease(self, allocations: list[Any]) -> bool: ...
    def launch(
        self,
        launch: Launch,
        kernel: CompiledKernel,
        allocations: list[Any],
        given: Arguments,
        receipts: list[Any],
        site: _Site,
    ) -> bool: ...
    # From Python: _before_watched, _checked, _counters, _place, _scratch

# operations.pxi

class Role(IntFlag):
    MAP = 0
    WHERE = 1
    CAST = 2
    POSITIONAL = 3
    GATHER = 4
    SCATTER = 5
    EMPTY = 6

class Operation:
    name: str
    cost: int
    role: Role
    resolve: Callable[[Sequence[Any]], Sequence[_DType]]
    def __init__(
        self,
        name: str,
        cost: int,
        resolve: Callable[[Sequence[Any]], Sequence[_DType]],
        role: Role = ...,
    ) -> None: ...

class Loop:
    operation: Operation
    dtypes: tuple[_DType, ...]
    def __init__(
        self,
        operation: Operation,
        dtypes: tuple[_DType, ...],
        out: _DType,
        converters: tuple[Callable[[Any], tuple[float, ...]], ...],
    ) -> None: ...
    def interpret_with(
        self, casts: list[int], compute: int, merge: int, finish: int, state_size: int, weight: int
    ) -> None: ...

# runs.pxi

TILED: str

class Step:
    launch: Launch
    position: int
    allocate: list[tuple[int, int]]
    release: list[int]
    swap: tuple[int, int] | None
    is_second_stage: bool
    def __init__(
        self, launch: Launch, position: int, swap: tuple[int, int] | None, is_second_stage: bool
    ) -> None: ...

class Plan:
    trace: Trace
    steps: list[Any]
    unwritten: list[tuple[int, int]]
    scratch_slots: int
    overhead: int
    kernels: list[CompiledKernel] | None
    bundles: Mapping[int, tuple[Bundle, int]] | None

class Run:
    tape: Tape
    plan: Plan
    storages: list[Storage]
    receipts: list[Any]
    has_failed: bool
    is_irregular: bool
    def change_plan(self, plan: Plan) -> None: ...
    def launch(self, step: Step, kernel: CompiledKernel) -> None: ...
    def settle(self) -> None: ...
    # From Python: _build, _give_up_bundles, _heat, _in_tiles, _needs_tiles, _recover,
    # _retry_the_rest

# bundles.pxi

class Bundle:
    kernel: CompiledKernel
    kinds: dict[Any, int]
    group_size: int
    def __init__(
        self,
        kernel: CompiledKernel,
        kinds: dict[Any, int],
        group_size: int,
        most_groups: int,
        buffers: int,
        words: int,
    ) -> None: ...
    # From Python: _watched_launch

# tape.pxi

BASE_ALIGNMENT: int
POSITION_SLOT: int

WRITE_FLAG: int
CALL_FLAG: int
STREAM_FLAG: int

is_exact: ContextVar[bool]

class Obstacle(Exception): ...

class Runtime:
    is_eager: bool
    fp64: bool
    tapes: tuple[Tape, ...]
    only_tape: Tape | None
    plans: dict[int, object]
    interpreter: Interpreter | None
    tariff: Tariff | None
    # From Python: _interpreter_for, _loop, current, device

class Tape:
    runtime: Runtime
    launcher: Launcher
    queue: Queue
    arguments: Arguments
    length: int
    inputs: list[Storage]
    is_small: bool
    is_stalled: bool
    dependencies: Any
    must_finish: bool
    bytes_created: int
    def __init__(self, runtime: Runtime, launcher: Launcher, run_class: type[Run]) -> None: ...
    def exclusively(self, function: Callable[..., _Result], *arguments: Any) -> _Result: ...
    def record(
        self, kind: type[_Array], operation: Operation, operands: Sequence[Any], into: Any = None
    ) -> _Array: ...
    def call(
        self,
        loop: Loop,
        arrays: Sequence[Handle],
        reads: int,
        numbers: Sequence[int],
        groups: int,
        nbytes: int,
        flops: int,
    ) -> None: ...
    def site(self, position: int) -> _Site: ...
    def storage(self, slot: int) -> Storage: ...
    def slot_of_input(self, storage: Storage) -> int: ...
    def live_slots(self) -> list[int]: ...
    def flush(self) -> None: ...
    # From Python: _admit, _admit_lent, _before_waiting, _blame, _check_write, _interpreter_launch,
    # _make_way, _pass_on_checks, _plan

# decoding.pxi

def entries_of(
    tape: Tape, trace: Trace | None, view: type[_View], param: type[_Param]
) -> list[tuple[Loop, int, int, _Shape, int, _View, tuple[_View | _Param, ...]]]: ...
def flows_of(tape: Tape, start: int) -> list[tuple[list[int], list[int], int | None]]: ...
def computes_alike(tape: Tape, first: Handle, second: Handle) -> bool: ...

# reads.pxi

def read_behind(storage: Storage, offset: int, out: NDArray[Any]) -> bool: ...
def read_number(x: Handle) -> Any: ...
def bytes_read() -> int: ...

# interpreter.pxi

INTERPRETER_BUFFERS: int
INTERPRETER_INLINE_WORDS: int

class Tariff:
    def __init__(
        self,
        *,
        most_elements: int,
        launch: int,
        instruction: int,
        element: float,
        scattered: float,
        build: int,
        planning: int,
        prefers_long_lines: bool,
    ) -> None: ...

class Interpreter:
    kernel: CompiledKernel
    source: Any
    group_size: int
    def __init__(
        self, kernel: CompiledKernel, source: Any, group_size: int, numbers: Iterable[int]
    ) -> None: ...

# arrays.pxi

class Handle:
    _storage: Storage
    _layout: Layout
    _offset: int
    _base: Any
    _selection: Any
    def _become(self, other: Handle) -> None: ...
    def __len__(self) -> int: ...
    def __delitem__(self, key: Any) -> NoReturn: ...
    # It also has indexing and the operators, which `Array` declares.
    # From Python: _assign, _assign_selected, _check_row_move, _operate, _operate_selected, _select

def connect_arrays(kind: type[Handle], by_name: Mapping[str, Operation]) -> None: ...
def array_over(kind: type[_Array], storage: Storage, layout: Layout, offset: int = 0) -> _Array: ...
def record_plain(operation: Operation, operands: tuple[Any, ...], into: Any = None) -> Any: ...
def view(x: _Array, layout: Layout, shift: int = 0) -> _Array: ...
def is_same_view(value: object, target: Handle) -> bool: ...
def is_advanced(entry: object) -> bool: ...
def locate(layout: Layout, key: Any) -> tuple[Layout, int]: ...
