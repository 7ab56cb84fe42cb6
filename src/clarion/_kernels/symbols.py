"""Reading a program-scope variable, through a kernel that copies it out."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clarion._core.layout import MAX_DIMENSIONS
from clarion._kernels.types import TEMPLATES, numbered, type_number
from clarion._opencl_c.declarations import Declaration, declarations
from clarion._opencl_c.tokens import Token, closing
from clarion._runtime.driver.capabilities import Capabilities

READER = "clarion_symbol_"
_HEADER_WORDS = 2 + MAX_DIMENSIONS
_NOT_DATA = ("sampler_t", "*")


def variables(tokens: Sequence[Token]) -> dict[str, Declaration]:
    found = [x for x in declarations(tokens) if x.is_variable and x.words.isdisjoint(_NOT_DATA)]
    return {each.name: each for each in found}


def has_static_variables(tokens: Sequence[Token]) -> bool:
    """Whether a function has a variable that lasts from one launch to the next."""
    bodies = [tokens[x.body : closing(tokens, x.body)] for x in declarations(tokens) if x.body]
    return any(token.text == "static" for body in bodies for token in body)


def is_constant(variable: Declaration) -> bool:
    return not variable.words.isdisjoint(("constant", "__constant"))


def readers(wanted: Iterable[Declaration], capabilities: Capabilities) -> str:
    """The source of a kernel for each variable, which copies out its size, type and bytes."""
    kernels = []
    for each in wanted:
        parts = [each.name + "[0]" * depth for depth in range(each.rank + 1)]
        extents = [
            f"out[{2 + axis}] = sizeof {outer} / sizeof {inner};"
            for axis, (outer, inner) in enumerate(pairwise(parts))
        ]
        fields = {
            "name": each.name,
            "number": type_number(f"__typeof__({parts[-1]})", capabilities),
            "space": "constant" if is_constant(each) else "global",
        }
        kernels.append(TEMPLATES.fill("symbol", extents=extents, header=_HEADER_WORDS, **fields))
    return "".join(f"\n{each}\n" for each in kernels)


def read(
    variable: Declaration, dtype: DTypeLike | None, run: Callable[[int, int], NDArray[Any]]
) -> NDArray[Any]:
    """Read a variable in two launches: first its size and type, then its bytes.

    ``run(words, has_room)`` launches the reader on a buffer of that many words, and returns them.
    """
    nbytes, number, *extents = run(_HEADER_WORDS, 0).tolist()
    content = run(_HEADER_WORDS - -nbytes // 8, 1)[_HEADER_WORDS:].view(np.uint8)[:nbytes]
    elements, type = content.reshape(*extents[: variable.rank], -1), numbered(number, 0)
    if dtype is None and type.dtype is None:
        return elements
    wanted = np.dtype(type.dtype if dtype is None else dtype)
    if elements.shape[-1] % wanted.itemsize:
        raise TypeError(
            f"an element of {variable.name} has {elements.shape[-1]} bytes, "
            f"which is no multiple of the {wanted.itemsize} of {wanted}"
        )
    lanes = elements.view(wanted)[..., : type.lanes if dtype is None else None]
    return lanes[..., 0] if lanes.shape[-1] == 1 else lanes
