"""Hand-written kernels over whole arrays, for work that is neither a map nor a reduction."""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import Any, ParamSpec, TypeVar

from clarion._compiler.instructions import Target
from clarion._compiler.scalar.c_types import c_type
from clarion._compiler.scalar.casts import memory_type, part_count
from clarion._compiler.schedule.kernel import KernelSource, named_source
from clarion._compiler.schedule.launches import Launch
from clarion._compiler.templates import Templates
from clarion._core import dtypes
from clarion._core.activity import Cost, watchers
from clarion._core.callsite import Site, caller
from clarion._core.dtypes import DType
from clarion._core.errors import DeviceMemoryError
from clarion._runtime import host
from clarion._runtime.memory.mapping import claim
from clarion._runtime.tape import Handle, Tape

_TEMPLATES = Templates(__package__, "routines.cl")

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Routine:
    """A kernel whose body is a section of a ``.cl`` file. It fuses with nothing.

    In it each array is a pointer of its name to ``name_t``, each number is a ``long``, ``id`` is
    the work-item and ``GROUP`` the local size. There may be more work-items than were asked for.
    """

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
        self.file, self.section, self.is_partial = file, section, is_partial
        self.reads, self.writes, self.numbers = reads.split(), writes.split(), numbers.split()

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
        """No array may be empty, or in the caller's own memory. ``group`` is the local size."""
        runtime, count = arrays[0]._storage.runtime, len(self.reads)
        types, offsets, cost, has_checks = [], [], None, False
        for place, each in enumerate(arrays):
            types.append(each._layout.dtype)
            offsets.append(each._offset)
            storage = each._storage
            if storage.runtime is not runtime:
                storage.check_is_on(runtime)
            if place >= count:
                storage.settle()
            if storage.writer is not None or storage.failure is not None:
                host.start(storage)
            has_checks = has_checks or bool(storage.checks)
        if has_checks:
            host.pass_on_checks(arrays, arrays[count:])
        if watchers:
            nbytes = 0 if self.is_partial else sum(x._layout.nbytes for x in arrays)
            cost = Cost(nbytes, flops, any(map(dtypes.needs_fp64, types)))
        size = group or target_for(self.file, arrays[0]).group_size
        form = (tuple(types), size, tuple(fields.items()))
        launch = _launch_of(self, form, -(-items // size), (*offsets, *numbers), cost)
        tape, kernel = runtime.current.tape, runtime.kernels.one(launch.source)
        if kernel.max_group_size < size and (
            limit := runtime.kernels.exceeded_limit([launch], [kernel])
        ):
            target = target_for(self.file, arrays[0])
            if (narrower := target.within(limit)) != target:
                runtime.routine_targets[self.file] = narrower
                raise _GroupTooLarge
        tape.exclusively(_launch, tape, launch, kernel, arrays, caller())


class _GroupTooLarge(Exception):
    """A routine's kernel was not launched, and its file's target has been narrowed."""


def target_for(file: Templates, x: Handle) -> Target:
    """What a file's routines must size their groups by, on the device of ``x``."""
    runtime = x._storage.runtime
    return runtime.routine_targets.get(file) or runtime.target


def within_group_limits(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Start a function again whenever one of its routines turns out to need smaller groups.

    So it may change an array that it was given only with its last new kernel.
    """

    @wraps(function)
    def fitted(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        while True:
            try:
                return function(*arguments, **options)
            except _GroupTooLarge:
                pass

    return fitted


def _launch(tape: Tape, launch: Launch, kernel: Any, arrays: Sequence[Handle], site: Site) -> None:
    allocations, must_finish = [], tape.runtime.is_eager
    for each in arrays:
        assert each._storage.block is not None
        allocations.append(allocation := each._storage.block.allocation)
        if allocation.maps or allocation.sharers is not None:
            claim(allocation)
            must_finish = True
    try:
        is_launched = tape.launcher.launch(launch, kernel, allocations, [0], [], site)
    except DeviceMemoryError as error:
        error.add_note("This work cannot be tiled: its arrays must be on the device all at once.")
        raise
    assert is_launched, "the caller's own memory must be copied first"
    (tape.queue.finish if must_finish else tape.queue.flush)()


@lru_cache(maxsize=2048)
def _launch_of(
    routine: Routine, form: tuple[Any, ...], groups: int, values: Sequence[int], cost: Cost | None
) -> Launch:
    types, size, _ = form
    slots = range(len(routine.reads)), range(len(routine.reads), len(types))
    constants = struct.pack(f"{len(values)}q", *values)
    return Launch(_source(routine, *form), groups, size, *slots, constants, [0], "q", work=cost)


@lru_cache(maxsize=1024)
def _source(
    routine: Routine, types: Sequence[DType], group_size: int, fields: Sequence[tuple[str, Any]]
) -> KernelSource:
    names, buffers, start = [*routine.reads, *routine.writes], [], []
    for name, dtype in zip(names, types, strict=True):
        space = "global const" if name in routine.reads else "global"
        buffers.append(f"{space} uchar *{name}_buffer,")
        start.append(f"typedef {c_type(memory_type(dtype), part_count(dtype))} {name}_t;")
        start.append(
            f"{space} {name}_t *{name} = ({space} {name}_t *)({name}_buffer + args.{name}_at);"
        )
    start += [f"const long {name} = args.{name};" for name in routine.numbers]
    is_double = any(map(dtypes.needs_fp64, types))
    text = _TEMPLATES.fill(
        "kernel",
        extensions=["#pragma OPENCL EXTENSION cl_khr_fp64 : enable"] * is_double,
        fields=", ".join([*(f"{name}_at" for name in names), *routine.numbers]),
        group_size=group_size,
        buffers=buffers,
        start=start,
        body=routine.file.fill(routine.section, **dict(fields)),
    )
    return named_source(routine.section, [text], len(names))
