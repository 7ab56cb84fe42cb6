"""Operations that a user wrote in C."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from clarion._compiler.scalar.c_types import c_type
from clarion._core.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, DType

if TYPE_CHECKING:
    from clarion._opencl_c.tokens import Token

_FUNCTION = "formula"
COST = 10
"""As for an exponential: the planner stores a formula's value rather than compute it twice."""


def in_registers(dtype: DType) -> DType:
    return FLOAT32 if dtype is FLOAT16 else dtype


class Formula(str):
    """The name of a scalar C function, which serves as an operation's name, and its definition."""

    definition: str
    wide: Formula | None = None
    """The same with one more function, ``formula8``, that takes and gives vectors of eight."""

    def for_width(self, width: int) -> Formula:
        return self.wide if width == 8 and self.wide else self

    @property
    def of_vectors(self) -> str:
        return self.replace(_FUNCTION, f"{_FUNCTION}8", 1)

    @staticmethod
    def source(
        names: Sequence[str], expression: str, loop: Sequence[DType], common: DType, preamble: str
    ) -> str:
        *types, result = [c_type(in_registers(dtype)) for dtype in loop]
        parameters = ", ".join(f"const {type} {name}" for type, name in zip(types, names))
        lines = ["#pragma OPENCL EXTENSION cl_khr_fp64 : enable"] * (FLOAT64 in (*loop, common))
        lines += [f"typedef {c_type(in_registers(common))} T;", preamble]
        lines += [f"{result} {_FUNCTION}({parameters}) {{ return {'!!' * (loop[-1] is BOOL)}("]
        return "\n".join([*lines, '#line 1 "<expression>"', expression, "); }"])

    @classmethod
    def of(cls, tokens: Sequence[Token]) -> Formula:
        """All that it declares is renamed, since a program may hold many formulas."""
        # Here, since most programs have no formula and need not load the reader of C.
        from clarion._opencl_c.declarations import declarations
        from clarion._opencl_c.tokens import as_text, closing

        suffix = "_" + hashlib.sha256(as_text(tokens).encode()).hexdigest()[:16]
        own = {each.name for each in declarations(tokens)}
        own |= {
            b.text
            for a, b in pairwise(tokens)
            if a.text in ("struct", "union", "enum") and b.kind == "name"
        }
        for start in [n for n, token in enumerate(tokens) if token.text == "enum"]:
            opening = start + 1 + (tokens[start + 1].kind == "name")
            listed = (
                tokens[opening : closing(tokens, opening)] if tokens[opening].text == "{" else ()
            )
            own |= {b.text for a, b in pairwise(listed) if a.text in ("{", ",")}
        formula = cls(_FUNCTION + suffix)
        renamed = [
            token._replace(text=token.text + suffix)
            if token.text in own and before.text != "."
            else token
            for before, token in zip([tokens[0], *tokens], tokens)
        ]
        formula.definition = as_text(renamed)
        return formula
