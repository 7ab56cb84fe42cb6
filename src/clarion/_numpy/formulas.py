"""Elementwise operations written in C, for loops or built-ins. They fuse like any other."""

from functools import cache

from clarion._compiler.operations import Operation
from clarion._compiler.scalar.c_types import c_type
from clarion._compiler.scalar.formulas import COST, Formula
from clarion._compiler.templates import Templates
from clarion._core.dtypes import FLOAT32, FLOAT64, DType
from clarion._opencl_c.tokens import Lexer

FORMULAS = Templates(__package__, "formulas.cl")


@cache
def formula(file: Templates, sections: str, real: DType, *loop: DType) -> Operation:
    """The last of the sections defines it. ``loop`` has its operands' dtypes, then its result's."""
    fields = {
        "real": c_type(real),
        "digits": "53" if real is FLOAT64 else "24",
        "suffix": "f" * (real is FLOAT32),
    }
    return defined_by("\n".join(file.fill(each, **fields) for each in sections.split()), *loop)


def defined_by(text: str, *loop: DType) -> Operation:
    """The text defines the function ``formula``."""
    tokens = [token for line in Lexer("", text).lines() for token in line.tokens]
    return Operation(Formula.of(tokens), COST, lambda _: loop)
