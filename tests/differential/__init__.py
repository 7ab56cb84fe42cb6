"""Seeded random calls, made on NumPy and on Clarion alike, whose outcomes must agree.

A recipe draws one call of a function. Put it in any module of ``recipes``::

    @recipe("sum prod linalg.trace")
    def totals(draw, name):
        x = draw.array(draw.dtype(), draw.shape(min_ndim=1))
        options = draw.some(axis=draw.axis(x.ndim), keepdims=True, dtype=draw.dtype())
        return Call(draw.operand(x), **options).within(4, of=abs(x).sum())

Take every choice from ``draw``, a :class:`Draw`. Each NumPy array among the arguments, in lists
and tuples too, reaches Clarion as one of its own arrays, in a drawn memory layout. An array that
is given twice is the same array twice. ``draw.operand`` and :class:`Given` give other forms.

The runner compares dtypes, shapes, values, the arguments afterwards, and the types of exceptions.
Values must be equal, with the signs of zeros, unless the :class:`Call` says otherwise: take
tolerances from docs/differences.md. Draws that NumPy refuses, that give nothing but empty arrays,
or that go to the host fallback are checked too, but do not count towards a function's draws.
Do not draw a call whose result in NumPy depends on the processor, such as NaN cast to an integer.

``tests/_numpy/test_differential.py`` says how to run more draws, or those of one function.
"""

from differential.calls import Call, Given, Source
from differential.draws import Draw
from differential.registry import drawn, recipe

__all__ = ["Call", "Draw", "Given", "Source", "drawn", "recipe"]
