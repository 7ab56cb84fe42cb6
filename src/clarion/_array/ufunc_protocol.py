"""NumPy's own ufuncs on Clarion arrays, which is also how ``ndarray + array`` arrives."""

from typing import Any

import numpy as np

from clarion._array import elementwise, fallback
from clarion._array.copies import A
from clarion._compiler.operations import UFUNCS
from clarion._engine.storage import Handle


def dispatch(
    like: A, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    outs = options.get("out", (None,))
    for operand in (*inputs, *outs):
        is_known = isinstance(operand, Handle | np.ndarray)
        if not is_known and hasattr(operand, "__array_ufunc__"):
            return NotImplemented
    name = ufunc.__name__
    if (
        method == "__call__"
        and name in UFUNCS
        and ufunc is getattr(np, name)
        and options.keys() <= {"out"}
        and not isinstance(outs[0], np.ndarray)
    ):
        return elementwise.apply(type(like), UFUNCS[name], inputs, outs[0])
    label = f"numpy.{name}" if method == "__call__" else f"numpy.{name}.{method}"
    written = inputs[:1] if method == "at" else outs
    return fallback.on_host(like, label, getattr(ufunc, method), inputs, options, written)
