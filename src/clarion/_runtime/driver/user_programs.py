"""Building source that users wrote, on any context: its macros, its binary and its signatures."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from clarion._compiler.templates import Templates
from clarion._core.activity import tell
from clarion._core.counters import count
from clarion._core.errors import BuildError, DriverError
from clarion._opencl_c.files import Options, SourceFile
from clarion._opencl_c.preprocessor import Answers, Preprocessed, check_expansion, preprocess
from clarion._runtime.driver.binary_cache import key_of
from clarion._runtime.driver.calls import call
from clarion._runtime.driver.programs import CompiledKernel, Compiler, disk_cache, kernel_handle

if TYPE_CHECKING:
    import pyopencl as cl

_QUESTIONS = Templates(__package__, "questions.cl")
_BYTES_PER_ANSWER = 1024
_DESCRIBE, _PADDING = "-cl-kernel-arg-info", "clarion_padding"
_NO_PARAMETERS = re.compile(r"(kernel\b[^;{}]*?\bvoid\s+\w+\s*)\(\s*(?:void\s*)?\)")
# Their names alone are an error, or they mean something else in the question.
_NEVER_ASKED = ("__VA_ARGS__", "__VA_OPT__", "_Pragma", "__has_include", "__has_include_next")


class Parameter(NamedTuple):
    name: str
    type_name: str
    """As the driver spells it: without qualifiers, and ending in a star for a pointer."""
    space: str
    """``"global"``, ``"constant"``, ``"local"``, or ``"private"`` for a value."""
    is_const: bool


class Built(NamedTuple):
    handle: cl.Program
    signatures: dict[str, tuple[Parameter, ...]]


class Answering(Protocol):
    """A compiler that can be asked about itself. It need not be in this process."""

    def key(self, kind: str, options: str, text: str) -> str: ...

    def answer(self, text: str, options: str, room: int) -> bytes: ...


def read(
    compiler: Answering,
    source: SourceFile,
    options: Options,
    headers: Mapping[str, str],
    expand: bool,
) -> Preprocessed:
    """Preprocess as this compiler would."""
    result = preprocess(source, options, lambda x: ask(compiler, options, x), headers, expand)
    if not expand and "define" in result.flat:
        key = key_of("within limits", result.flat)
        if disk_cache().get(key) is None:
            check_expansion(result)
            disk_cache().put(key, b"")
    return result


def ask(compiler: Answering, options: Options, questions: Collection[str]) -> Answers:
    asked = [each for each in questions if each not in _NEVER_ASKED]
    sections = []
    for question in asked:
        name = question.partition("(")[0].strip()
        if name == question and name.startswith(("__has_", "__is_")):
            sections.append(_QUESTIONS.fill("test", name=name, question=1))
        else:
            section = "name" if name == question else "test"
            sections.append(_QUESTIONS.fill(section, name=name, question=question))
    room = _BYTES_PER_ANSWER * (len(asked) + 1)
    text = _QUESTIONS.fill("program", answers=sections, room=room)
    lines = (
        answer_of(compiler, text, options, room).partition(b"\0")[0].decode("latin-1").split("\n")
    )
    return dict.fromkeys(questions) | {x: line or None for x, line in zip(asked, lines)}


def answer_of(compiler: Answering, text: str, options: Options, room: int) -> bytes:
    """What the program's kernel ``clarion_answer`` writes, which depends on its source alone."""
    flags = " ".join([*(flag for flag in options.flags if flag != "-Werror"), "-w"])
    key = compiler.key("answers", flags, text)
    reply = disk_cache().get(key)
    if reply is None:
        reply = compiler.answer(text, flags, room).rstrip(b"\0")
        disk_cache().put(key, reply)
    return reply.ljust(room, b"\0")


def build(compiler: Compiler, text: str, flags: Sequence[str], has_globals: bool = False) -> Built:
    """The signatures are stored with the binary, since a driver need not keep them in it."""
    options = " ".join([*flags, *([] if "-Werror" in flags else ["-w"])])
    key = compiler.key("user's program", options, text)
    description, _, binary = (disk_cache().get(key) or b"").partition(b"\n")
    if (program := compiler.load(binary, options)) is not None:
        stored = json.loads(description).items()
        return Built(program, {name: tuple(Parameter(*x) for x in each) for name, each in stored})
    began = time.perf_counter_ns()
    try:
        program = described = compiler.compile(text, f"{options} {_DESCRIBE}")
    except BuildError as error:
        # NVIDIA's assembler rejects its own description of a kernel that has no parameter.
        padded = _NO_PARAMETERS.sub(rf"\1(int {_PADDING})", text)
        if "ptxas" not in error.log or padded == text:
            raise
        program = compiler.compile(text, options)
        described = compiler.compile(padded, f"{options} {_DESCRIBE}")
    count("programs_built")
    signatures = {
        name: tuple(x for x in _signature_of(kernel_handle(described, name)) if x.name != _PADDING)
        for name in call("clGetProgramInfo", _kernel_names, described)
    }
    # Asked for its binary, a program on PoCL 5 loses the initial values of its variables.
    if not has_globals:
        with suppress(DriverError):
            binary = compiler.binary(program)
            disk_cache().put(key, json.dumps(signatures).encode() + b"\n" + binary)
    tell("compile", began, ", ".join(signatures))
    return Built(program, signatures)


def _kernel_names(program: cl.Program) -> list[str]:
    import pyopencl as cl

    try:
        # NVIDIA's driver crashes, and Intel's refuses, if asked for the names of no kernels.
        return str(program.kernel_names).split(";") if program.num_kernels else []
    except cl.LogicError:
        return []


def _signature_of(kernel: cl.Kernel) -> tuple[Parameter, ...]:
    import pyopencl as cl

    info = cl.kernel_arg_info

    def parameter(number: int) -> Parameter:
        def query(name: Any) -> Any:
            return call("clGetKernelArgInfo", kernel.get_arg_info, number, name)

        spaces: Any = cl.kernel_arg_address_qualifier
        space = spaces.to_string(query(info.ADDRESS_QUALIFIER)).lower()
        is_const = query(info.TYPE_QUALIFIER) & cl.kernel_arg_type_qualifier.CONST
        type_name = query(info.TYPE_NAME).strip("\0 ")
        return Parameter(query(info.NAME), type_name, space, bool(is_const) or space == "constant")

    return tuple(map(parameter, range(kernel.num_args)))


def demands_of(kernel: CompiledKernel) -> tuple[tuple[int, ...], int]:
    """Its ``reqd_work_group_size`` or zeros, and the bytes of local memory that it declares."""
    import pyopencl as cl

    # Once arguments have been set, the answer includes theirs.
    handle, info = kernel.handle, cl.kernel_work_group_info
    ask: Any = partial(call, "clGetKernelWorkGroupInfo", handle.get_work_group_info)
    device = handle.context.devices[0]
    return tuple(ask(info.COMPILE_WORK_GROUP_SIZE, device)), ask(info.LOCAL_MEM_SIZE, device)
