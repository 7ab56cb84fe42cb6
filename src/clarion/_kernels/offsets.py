"""Kernels whose pointers start at an offset, for views that do not begin where their buffer does.

A sub-buffer must be aligned to hundreds of bytes, and a copy would cost more than most kernels.
"""

from collections.abc import Mapping, Sequence

from clarion._kernels.types import is_object
from clarion._opencl_c.declarations import declarations
from clarion._opencl_c.tokens import Token, as_text, closing
from clarion._runtime.driver.user_programs import Parameter


def movable(parameters: Sequence[Parameter]) -> list[int]:
    """The positions of the parameters that take an offset."""
    return [
        position
        for position, each in enumerate(parameters)
        if each.space in ("global", "constant") and not is_object(each)
    ]


def with_offsets(tokens: Sequence[Token], signatures: Mapping[str, Sequence[Parameter]]) -> str:
    """Give each kernel a last argument: a struct with a byte offset for each of its pointers."""
    changed, types = list(tokens), []
    for name, parameters in signatures.items():
        if count := len(movable(parameters)):
            types.append(f"typedef struct {{ ulong of[{count}]; }} clarion_offsets_{name};")

    def replace(position: int, text: str) -> None:
        changed[position] = tokens[position]._replace(text=text)

    for each in declarations(tokens):
        parameters = signatures.get(each.name, ())
        if each.parameters is None or not movable(parameters):
            continue
        end, start = closing(tokens, each.parameters), []
        replace(end, f", const clarion_offsets_{each.name} clarion_offsets)")
        for number, position in enumerate(movable(parameters) if each.body else ()):
            name, _, space, _ = parameters[position]
            given = f"clarion_given{number}"
            replace(max(x for x in range(each.parameters, end) if tokens[x].text == name), given)
            moved = f"({space} const char *){given} + clarion_offsets.of[{number}]"
            start.append(f"__typeof__({given}) {name} = (__typeof__({given}))({moved});")
        if each.body:
            replace(each.body, " ".join(["{", *start]))
    return "\n".join([*types, as_text(changed), ""])
