"""OpenCL C's types as dtypes. The compiler is asked about a program's own type names."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from clarion._compiler.templates import Templates
from clarion._core.dtypes import DType, canonical
from clarion._opencl_c.files import Options
from clarion._runtime.driver.capabilities import Capabilities
from clarion._runtime.driver.programs import Compiler
from clarion._runtime.driver.user_programs import Parameter, answer_of

TEMPLATES = Templates(__package__, "types.cl")
_CODES = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4",
    "long": "i8", "ulong": "u8", "half": "f2", "float": "f4", "double": "f8",
}  # fmt: skip
SCALARS: dict[str, DType] = {name: canonical(code) for name, code in _CODES.items()}
_OBJECTS = ("image", "sampler_t", "pipe", "queue_t")


class CType(NamedTuple):
    dtype: DType | None
    """The dtype of each lane. None for a struct, or for what a void pointer points to."""
    lanes: int
    size: int


BUILT_IN = {
    f"{name}{lanes if lanes > 1 else ''}": CType(
        dtype, lanes, dtype.itemsize * (lanes + (lanes == 3))
    )
    for name, dtype in SCALARS.items()
    for lanes in (1, 2, 3, 4, 8, 16)
}
UNKNOWN = CType(None, 1, 0)


def is_object(parameter: Parameter) -> bool:
    """Whether the parameter is an image, a sampler, a pipe or a queue."""
    return parameter.type_name.startswith(_OBJECTS) and parameter.type_name.endswith("_t")


def type_number(type: str, capabilities: Capabilities) -> str:
    """A C expression for a type's number among the built-in types, or 0. See :func:`numbered`."""
    absent = ("double",) * (not capabilities.fp64) + ("half",) * (not capabilities.fp16)
    return " + ".join(
        f"{number} * __builtin_types_compatible_p({type}, {name})"
        for number, name in enumerate(BUILT_IN, 1)
        if name == "half" or not name.startswith(absent)
    )


def numbered(number: int, size: int) -> CType:
    return list(BUILT_IN.values())[number - 1] if number else CType(None, 1, size)


def base_name(parameter: Parameter) -> str:
    return parameter.type_name.removesuffix("*").strip()


def resolve(
    compiler: Compiler,
    capabilities: Capabilities,
    text: str,
    options: Options,
    parameters: Iterable[Parameter],
) -> dict[str, CType]:
    """Map each type name that the parameters use, by value or by pointer, to its description."""
    is_value: dict[str, bool] = {}
    for each in parameters:
        name, is_pointer = base_name(each), each.type_name.endswith("*")
        is_plain = is_pointer or each.space == "private"
        if is_plain and name not in (*BUILT_IN, "void") and not is_object(each) and "*" not in name:
            is_value[name] = is_value.get(name, False) or not is_pointer
    if not is_value:
        return BUILT_IN
    answers: list[str] = []
    for number, (name, is_sized) in enumerate(is_value.items()):
        answers.append(f"out[{2 * number}] = {type_number(name, capabilities)};")
        # What a pointer points to may be incomplete.
        answers.append(f"out[{2 * number + 1}] = {f'sizeof({name})' if is_sized else 0};")
    question = f"{text}\n{TEMPLATES.fill('names', answers=answers)}\n"
    reply = answer_of(compiler, question, options, 8 * len(answers))
    words: Sequence[int] = np.frombuffer(reply, np.uint64).tolist()
    return BUILT_IN | dict(zip(is_value, map(numbered, words[::2], words[1::2])))
