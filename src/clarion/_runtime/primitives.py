"""Recording hand-written kernels over whole arrays, as entries of the tape like any other."""

from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import Any, ParamSpec, TypeVar

from clarion._compiler.instructions import Target
from clarion._compiler.primitives.kernels import Primitive, Signature
from clarion._compiler.templates import Templates
from clarion._core.dtypes import INT64, DType
from clarion._core.errors import DeviceMemoryError
from clarion._native import Loop
from clarion._runtime.memory.blocks import Allocation
from clarion._runtime.tape import Handle
from clarion._runtime.tiles import CANNOT_BE_TILED

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Routine:
    """A hand-written kernel. Calling it records a launch on the tape, which is never fused."""

    def __init__(
        self,
        file: Templates,
        section: str,
        reads: str,
        writes: str,
        numbers: str,
        is_partial: bool = False,
    ) -> None:
        """A routine that ``is_partial`` may use only some elements of its arrays."""
        names = [tuple(each.split()) for each in (reads, writes, numbers)]
        self._signature, self._is_partial = Signature(file, section, *names), is_partial

    def __call__(
        self,
        items: int,
        arrays: Sequence[Handle],
        numbers: Sequence[int],
        *,
        group: int | None = None,
        flops: int = 0,
        **fields: Any,
    ) -> None:
        """Record a launch of ``items`` work-items, in groups of ``group``.

        No array may be empty, or borrow the host's memory.
        """
        runtime, file = arrays[0]._storage.runtime, self._signature.file
        target = target_for(file, arrays[0])
        size, types = group or target.group_size, tuple([each._layout.dtype for each in arrays])
        primitive, loop = _primitive(self._signature, types, size, tuple(fields.items()))
        kernel = runtime.kernels.one(primitive.source)
        limit = kernel.max_group_size < size and runtime.kernels.exceeded_limit(
            [primitive], [kernel]
        )
        if limit and (narrower := target.within(limit)) != target:
            runtime.primitive_targets[file] = narrower
            raise _GroupTooLarge
        is_large, tape = reserve(arrays), runtime.current.tape
        nbytes = 0 if self._is_partial else sum([each._layout.nbytes for each in arrays])
        reads = len(self._signature.reads)
        tape.call(loop, arrays, reads, numbers, -(-items // size), nbytes, flops)
        if is_large:
            tape.flush()


@lru_cache(maxsize=1024)
def _primitive(
    signature: Signature, types: tuple[DType, ...], size: int, fields: tuple[tuple[str, Any], ...]
) -> tuple[Primitive, Loop]:
    primitive = Primitive(signature, types, size, dict(fields))
    return primitive, Loop(primitive, (), INT64, ())


def reserve(arrays: Sequence[Handle]) -> bool:
    """Raise now if arrays that must be on the device all at once do not fit there.

    Return whether they are so large that the work must be launched at once, on its own.
    """
    runtime = arrays[0]._storage.runtime
    if not runtime.pool.is_large(sum([each._storage.nbytes for each in arrays])):
        return False
    runtime.current.tape.flush()
    allocations: dict[Allocation, None] = {}
    for each in arrays:
        each._storage.check_is_on(runtime)
        each._storage.start()
        assert each._storage.block is not None
        allocations[each._storage.block.allocation] = None
    try:
        with runtime.pool.lease(*allocations) as leased:
            runtime.pool.place(leased, runtime.device._connect().upload)
    except DeviceMemoryError as error:
        error.add_note(CANNOT_BE_TILED)
        raise
    return True


class _GroupTooLarge(Exception):
    """A routine's kernel was not launched, and its file's target has been narrowed."""


def target_for(file: Templates, x: Handle) -> Target:
    """Return the target by which a file's routines size their groups, on the device of ``x``."""
    runtime = x._storage.runtime
    return runtime.primitive_targets.get(file) or runtime.target


def within_group_limits(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Start a function again whenever one of its routines turns out to need smaller groups.

    The function must not write to its arguments before its last kernel that may be new.
    """

    @wraps(function)
    def fitted(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        while True:
            try:
                return function(*arguments, **options)
            except _GroupTooLarge:
                pass

    return fitted
