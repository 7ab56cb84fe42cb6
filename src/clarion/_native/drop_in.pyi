from collections.abc import Callable
from contextvars import ContextVar
from enum import IntEnum
from threading import RLock
from types import CodeType
from typing import Any

from numpy.typing import NDArray

class Reason(IntEnum):
    UNPAID = 0
    TRANSFERS = 1
    NO_GAIN = 2
    NO_DEVICE = 3
    NO_FUNCTION = 4
    OPERAND = 5
    REFUSED = 6
    SHARED = 7
    ERRSTATE = 8
    THREAD = 9
    TOO_LARGE = 10
    LIBRARY = 11

class Growth(IntEnum):
    LINEAR = 0
    SORTING = 1
    PRODUCT = 2
    FACTOR = 3

class Owner(IntEnum):
    OF_PROGRAM = 0
    OF_PYTHON = 1
    OF_NUMPY = 2
    OF_LIBRARY = 3
    OF_COMPILER = 4
    OF_CLARION = 5

OPERATORS: tuple[str, ...]
operators: list[Function]

class Placement:
    """The module calls every public method of ``_drop_in.placement.Placement``."""

    is_forced: bool
    is_off: bool
    is_summarized: bool
    large: int
    most_bytes: int
    main_thread: int
    clock: int
    temporary_references: int
    array_type: type
    exactness: ContextVar[bool]
    runtime: Any
    dtype_numbers: frozenset[int]
    number_types: frozenset[type]
    functions: dict[Any, Function]
    methods: dict[str, Function]
    draws: dict[tuple[type, str], Function]
    matrix_types: dict[int, type]
    products: dict[str, Function]
    matrices: Any
    def activate(self) -> None: ...
    @property
    def lock(self) -> RLock: ...

class Function:
    name: str
    family: Any
    cost: float
    growth: Growth
    may_view: bool
    is_indexing: bool
    waits: bool
    needs_c_order: bool
    written: int
    in_place: Callable[[Any, Any], Any] | None
    size_of: Callable[[tuple[Any, ...], dict[str, Any] | None], int] | None
    commutes: bool
    is_scipys: bool
    estimate: Callable[[tuple[Any, ...], dict[str, Any] | None], float] | None
    out_name: str
    lines: float
    def __init__(self, name: str, on_host: Callable[..., Any], on_device: Any) -> None: ...

class Account:
    code: CodeType
    function: Function
    line: int
    is_bought: bool
    is_refused: bool
    runs: int
    moved: int
    waits: int
    work: float
    forced: int
    first: int
    latest: int
    previous: int
    period: int
    next_review: int
    distrust: float
    reason: Reason
    why_unbought: Reason
    device_runs: int
    host_runs: int
    def __init__(self, code: CodeType, line: int, function: Function | None) -> None: ...

class Content:
    memory: Any
    storage: Any
    layout: Any
    nbytes: int
    is_up: bool
    was_lent: bool
    def proxies(self) -> list[Proxy]: ...
    def take_views(self) -> list[tuple[Proxy, NDArray[Any]]] | None: ...

class Proxy:
    def __array__(self) -> NDArray[Any]: ...

class Statement:
    source: Any
    first_line: int
    last_line: int
    turns_done: int
    length: int
    began: int
    def __init__(self, source: Any, first_line: int, last_line: int) -> None: ...
    def binary(self, which: int, x: Any, y: Any) -> Any: ...

class Guarded(Statement): ...

def contents() -> list[Content]: ...
def is_for_device(array: NDArray[Any]) -> bool: ...
def state_of(proxy: Proxy) -> tuple[Content, Any, Any]: ...
def set_state(proxy: Proxy, host: Any, array: Any) -> None: ...
def through_boundary(callee: Callable[..., Any]) -> Callable[..., Any]: ...
