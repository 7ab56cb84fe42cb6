"""Elementwise operations that are written in C, since they need a loop or a built-in function."""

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
    """Make an operation from sections of a template file, of which the last defines it.

    ``loop`` has the operands' dtypes, and then the result's.
    """
    fields = {
        "real": c_type(real),
        "digits": "53" if real is FLOAT64 else "24",
        "suffix": "f" * (real is FLOAT32),
    }
    return defined_by("\n".join(file.fill(each, **fields) for each in sections.split()), *loop)


def defined_by(text: str, *loop: DType) -> Operation:
    """Make an operation from C source that defines a function named ``formula``."""
    tokens = [token for line in Lexer("", text).lines() for token in line.tokens]
    return Operation(Formula.of(tokens), COST, lambda _: loop)
