"""Elementwise functions written in C."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarion._compiler.operations import OperandType, Operation, common_type
from clarion._compiler.scalar.formulas import COST, Formula
from clarion._core import dtypes
from clarion._core.dtypes import BOOL, DType
from clarion._core.errors import BuildError
from clarion._kernels.types import SCALARS
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import apply, as_operand
from clarion._opencl_c.files import Options, source_of
from clarion._runtime.driver import programs, user_programs
from clarion._runtime.loops import operand_type
from clarion._runtime.runtime import runtime_of
from clarion._runtime.tape import Runtime

_PARAMETER = re.compile(r"\s*(?:const\s+)?(?:(\w+)\s+)?([A-Za-z_]\w*)\s*")


def elementwise(
    parameters: str, expression: str, dtype: DTypeLike | None = None, *, preamble: str = ""
) -> ElementwiseFunction:
    """Make a function of arrays from a scalar expression in OpenCL C.

    The function broadcasts its operands and fuses with the work around it, as :func:`exp` does.
    Complex numbers are not supported, and ``half`` is computed as ``float``.

    Parameters
    ----------
    parameters : str
        The operands' names, each with or without a C type: ``"x, y, int n"``. Those without one
        are promoted together, to a type that the code can call ``T``.
    expression : str
        The value of one element of the result.
    dtype : dtype, optional
        The result's dtype. The default is ``T``.
    preamble : str, optional
        Macros and functions for the expression. They can use ``T`` too.

    Returns
    -------
    ElementwiseFunction
        It is compiled at its first call, which is where a mistake in the code raises.

    Raises
    ------
    ValueError
        If ``parameters`` repeats a name, or has a type that is not a scalar.

    Examples
    --------
    >>> leaky = xp.elementwise("x, float slope", "x > 0 ? x : slope * x")
    >>> leaky(xp.asarray([-2, 3], "float32"), 0.5).tolist()
    [-1.0, 3.0]
    """
    return ElementwiseFunction(parameters, expression, dtype, preamble)


class ElementwiseFunction:
    """A function of arrays that :func:`elementwise` made from OpenCL C.

    Examples
    --------
    >>> leaky = xp.elementwise("x, float slope", "x > 0 ? x : slope * x")
    >>> x = xp.asarray([-2, 3], "float32")
    >>> leaky(x, 0.5, out=x).tolist()
    [-1.0, 3.0]
    """

    __module__ = "clarion"

    def __init__(
        self, parameters: str, expression: str, dtype: DTypeLike | None, preamble: str
    ) -> None:
        self._declared: dict[str, DType | None] = {}
        for text in parameters.split(","):
            match = _PARAMETER.fullmatch(re.sub(r"\bunsigned\s+(?=char|short|int|long)", "u", text))
            if (
                match is None
                or match[1] not in (None, "T", "bool", *SCALARS)
                or match[2] in self._declared
            ):
                raise ValueError(
                    f"{text.strip()!r} in {parameters!r} is not a new name, alone or after one of: "
                    f"T, bool, {', '.join(SCALARS)}"
                )
            self._declared[match[2]] = BOOL if match[1] == "bool" else SCALARS.get(match[1])
        self._result = None if dtype is None else dtypes.canonical(dtype)
        self._expression, self._preamble = expression, preamble
        self._operations: dict[tuple[Runtime, tuple[OperandType, ...]], Operation] = {}

    def __call__(self, *operands: Any, out: Array | None = None) -> Array:
        """Apply the expression to each element.

        Parameters
        ----------
        *operands : array_like
            An array or a number for each parameter. They broadcast together.
        out : Array, optional
            Where to store the result.

        Returns
        -------
        Array
            The result, which is ``out`` if that was given.

        Raises
        ------
        TypeError
            If the number of operands is wrong, or one is complex or does not suit its C type.
        BuildError
            If the expression or the preamble does not compile.
        """
        if len(operands) != len(self._declared):
            raise TypeError(f"{self!r} takes {len(self._declared)} operands, not {len(operands)}")
        arrays = [each for each in (out, *operands) if isinstance(each, Array)]
        runtime = arrays[0]._storage.runtime if arrays else runtime_of()
        given = [as_operand(runtime, each) for each in operands]
        types = tuple([x.dtype if isinstance(x, Array) else operand_type(type(x)) for x in given])
        if (runtime, types) not in self._operations:
            self._operations[runtime, types] = self._operation(runtime, types)
        return apply(self._operations[runtime, types], given, out)

    def _operation(self, runtime: Runtime, types: Sequence[OperandType]) -> Operation:
        declared = list(self._declared.values())
        free = [type for type, fixed in zip(types, declared) if fixed is None]
        common = dtypes.narrowed(common_type(free or declared), runtime.fp64)  # type: ignore[arg-type]
        loop = [
            common if each is None else runtime.dtype(each) for each in (*declared, self._result)
        ]
        if any(each.kind == "c" for each in loop):
            raise TypeError(f"{self!r} cannot take or give complex numbers: pass .real and .imag")
        for name, type, target in zip(self._declared, types, loop):
            if not np.can_cast(common_type([type, target]), target, "same_kind"):
                raise TypeError(
                    f"{name} of {self!r} is declared as {target}, and was given {np.dtype(type)}"
                )
        compiler = runtime.device._connect().compiler
        flags = programs.exact_options(runtime.device.capabilities)
        text = f'#line 1 "<preamble>"\n{self._preamble}\n'
        formula = Formula.source(list(self._declared), self._expression, loop, common, text)
        read = user_programs.read(compiler, source_of(formula), Options(), {}, expand=True)
        text = read.located(read.tokens)
        # Built alone, so that a mistake shows at this call and spoils no other work.
        try:
            compiler.check(text, flags)
        except BuildError as error:
            raise read.blamed(error, text) from None
        return Operation(Formula.of(read.tokens), COST, lambda _: loop)

    def __repr__(self) -> str:
        return f"elementwise({', '.join(self._declared)!r}, {self._expression!r})"
