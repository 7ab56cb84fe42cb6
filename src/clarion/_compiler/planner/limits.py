"""How large a kernel may grow."""

from collections.abc import Collection

from clarion._compiler.instructions import Param, View
from clarion._compiler.operations import ARG_REDUCTIONS
from clarion._compiler.planner.expressions import Expression

MAX_STATEMENT_OPERATIONS = 64
MAX_KERNEL_NODES = 192
"""Operations, casts and leaves. Compile time grows faster than this, and registers run out."""

MAX_INDEXED_STORAGES = 4
"""No tile can leave these off the device. Those that share a kernel each take at most an eighth of
the memory's budget."""

MAX_ACCUMULATOR_BYTES = 64
"""Per work-item, over a kernel's reductions. At 256 to a group this takes half of the 32 KiB of
local memory that OpenCL promises."""

# Every argument is counted as 8 bytes. A schedule adds a few of its own.
_WORD = 8
_SCHEDULE_WORDS = 12


def accumulator_bytes(reduction: Expression) -> int:
    itemsize = max(reduction.operands[0].dtype.itemsize, 4)
    # A split argmax keeps the value twice and the position once.
    return 2 * itemsize + 8 if reduction.operation in ARG_REDUCTIONS else itemsize


def parameter_bytes(rank: int, views: Collection[View], params: Collection[Param]) -> int:
    """At least the size of the arguments of a kernel with these views and numbers."""
    slots = len({view.slot for view in views})
    strides = len({(view.dtype.itemsize, view.strides) for view in views})
    numbers = sum(1 + (param.dtype.kind == "c") for param in params)
    return _WORD * (_SCHEDULE_WORDS + rank + 2 * slots + len(views) + rank * strides + numbers)


def most_parameter_bytes(rank: int, views: int, numbers: int) -> int:
    """The same where only counts are known, so that no two views can be assumed alike."""
    return _WORD * (_SCHEDULE_WORDS + rank + (3 + rank) * views + numbers)


def parameters_fit(
    rank: int, views: Collection[View], params: Collection[Param], room: int
) -> bool:
    """The rough count comes first, since it is far quicker and seldom fails."""
    return (
        most_parameter_bytes(rank, len(views), 2 * len(params)) <= room
        or parameter_bytes(rank, views, params) <= room
    )
