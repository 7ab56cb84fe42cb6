"""Elementwise operations that are written in C, since they need a loop or a built-in function."""

from functools import cache

from clarion._compiler.operations import Operation
from clarion._compiler.scalar.c_types import c_type
from clarion._compiler.scalar.formulas import COST, Formula
from clarion._compiler.templates import Templates
from clarion._core.dtypes import FLOAT32, FLOAT64, DType, signed

FORMULAS = Templates(__package__, "formulas.cl")


@cache
def formula(file: Templates, sections: str, real: DType, *loop: DType, wide: str = "") -> Operation:
    """Make an operation from sections of a template file, of which the last defines it.

    ``loop`` has the operands' dtypes, and then the result's. The sections in ``wide`` may add
    ``formula8``, which a CPU then calls on whole vectors in place of one call for each lane.
    """
    fields = {
        "real": c_type(real),
        "whole": c_type(signed(real)),
        "digits": "53" if real is FLOAT64 else "24",
        "suffix": "f" * (real is FLOAT32),
    }
    text = "\n".join(file.fill(each, n="", **fields) for each in sections.split())
    found = _parsed(text)
    if wide:
        more = [file.fill(each, n=8, **fields) for each in wide.split()]
        found.wide = _parsed("\n".join([text, *more]))
    return Operation(found, COST, lambda _: loop)


def defined_by(text: str, *loop: DType) -> Operation:
    """Make an operation from C source that defines a function named ``formula``."""
    return Operation(_parsed(text), COST, lambda _: loop)


def _parsed(text: str) -> Formula:
    from clarion._opencl_c.tokens import Lexer

    return Formula.of([token for line in Lexer("", text).lines() for token in line.tokens])
