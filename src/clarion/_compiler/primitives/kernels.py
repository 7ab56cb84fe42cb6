"""A primitive's source, from a section of one of this folder's files, and its launch."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from clarion._compiler.instructions import Instruction, Param, View
from clarion._compiler.operations import Operation
from clarion._compiler.scalar.c_types import c_type
from clarion._compiler.scalar.casts import memory_type, part_count
from clarion._compiler.schedule.kernel import KernelSource, named_source
from clarion._compiler.schedule.launches import Field, Launch
from clarion._compiler.templates import Templates
from clarion._core import dtypes
from clarion._core.activity import Cost
from clarion._core.dtypes import DType


def _file(name: str) -> Templates:
    return Templates(__package__, f"{name}.cl")


COUNTING, MOVES, SCANS, SORTS = map(_file, ("counting", "moves", "scans", "sorts"))
FACTORS, REFLECTIONS, TRIDIAGONAL = map(_file, ("factors", "reflections", "tridiagonal"))
CONVOLUTIONS, STREAMS, TRANSFORMS = map(_file, ("convolutions", "streams", "transforms"))
COMPONENTS, HALF_PRODUCTS, SPARSE = map(_file, ("components", "half_products", "sparse"))
ROTATIONS = _file("rotations")
_KERNEL, _NUMBERS = map(_file, ("kernel", "numbers"))


@cache
def arithmetic(dtype: DType) -> str:
    """The code that declares the types ``number`` and ``real``, and the macros on them."""
    real, is_complex = dtypes.component(dtype), int(dtype.kind == "c")
    return _NUMBERS.fill(
        "arithmetic",
        is_complex=is_complex,
        number=c_type(real, 1 + is_complex),
        real=c_type(real),
        bits=c_type(dtypes.signed(real)),
        limits="FLT" if real.itemsize == 4 else "DBL",
    )


class Signature(NamedTuple):
    """A kernel whose body is a section of a file, and the names that the body uses.

    In it each array is a pointer of its name to ``name_t``, each number is a ``long``, ``id`` is
    the work-item and ``GROUP`` the local size. There may be more work-items than were asked for.
    """

    file: Templates
    section: str
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    numbers: tuple[str, ...]


class Primitive(Operation):
    """Such a kernel for arrays of certain dtypes. ``fields`` fill its section.

    The field ``extension`` names an extension of OpenCL that the section needs.
    """

    def __init__(
        self, signature: Signature, types: Sequence[DType], group_size: int, fields: dict[str, Any]
    ) -> None:
        super().__init__(signature.section, 0, lambda _: types)
        self.group_size, self.is_double = group_size, any(map(dtypes.needs_fp64, types))
        self.source = self._source(signature, types, fields)

    def _source(
        self, signature: Signature, types: Sequence[DType], fields: dict[str, Any]
    ) -> KernelSource:
        names, buffers, start = [*signature.reads, *signature.writes], [], []
        for name, dtype in zip(names, types, strict=True):
            space = "global const" if name in signature.reads else "global"
            first = f"{name}_buffer + (args.{name}_base + args.{name}_at)"
            buffers.append(f"{space} uchar *{name}_buffer,")
            start.append(f"typedef {c_type(memory_type(dtype), part_count(dtype))} {name}_t;")
            start.append(f"{space} {name}_t *{name} = ({space} {name}_t *)({first});")
        start += [f"const long {name} = args.{name};" for name in signature.numbers]
        extensions = ["cl_khr_fp64"] * self.is_double + fields.get("extension", "").split()
        text = _KERNEL.fill(
            "kernel",
            extensions=[f"#pragma OPENCL EXTENSION {name} : enable" for name in extensions],
            fields=", ".join([*(f"{x}_base, {x}_at" for x in names), *signature.numbers]),
            group_size=self.group_size,
            buffers=buffers,
            start=start,
            body=signature.file.fill(signature.section, **fields),
        )
        return named_source(signature.section, [text], len(names))


def schedule_call(instruction: Instruction) -> Launch:
    primitive, call = instruction.operation, instruction.call
    assert isinstance(primitive, Primitive) and call is not None
    views = [each for each in instruction.operands if isinstance(each, View)]
    fields: list[Field] = []
    for view in views:
        fields += [(8, None, min(view.slot, 0)), (8, view.offset)]
    fields += [(8, None, x.place) for x in instruction.operands if isinstance(x, Param)]
    return Launch(
        primitive.source,
        call.groups,
        primitive.group_size,
        [view.slot for view in views],
        len(views) - len(call.written),
        fields,
        Cost(call.nbytes, call.flops, primitive.is_double),
    )
