"""The cases that libraries without NumPy's interface can express, in their own words."""

from typing import Any

import numpy as np

from clarion._bench import routines, workloads
from clarion._bench.cases import Function


def _expression(text: str) -> Function:
    return lambda evaluate, a, b: evaluate(text, {"a": a, "b": b})


# numexpr cannot go on from a reduction, so its users leave those to NumPy.
def _numexpr_softmax(evaluate: Function, a: Any, b: Any) -> Any:
    e = evaluate("exp(a - top)", {"a": a, "top": a.max(axis=1, keepdims=True)})
    return evaluate("e / total", {"e": e, "total": e.sum(axis=1, keepdims=True)}, out=e)


def _numexpr_layer_norm(evaluate: Function, a: Any, b: Any) -> Any:
    names = {"a": a, "mean": a.mean(axis=1, keepdims=True), "gain": b[0], "bias": b[1]}
    squares = evaluate("(a - mean) ** 2", names)
    names["spread"] = np.sqrt(squares.mean(axis=1, keepdims=True) + 1e-5)
    return evaluate("(a - mean) / spread * gain + bias", names, out=squares)


def _numexpr_stencil(evaluate: Function, a: Any, b: Any) -> Any:
    views = a[1:-1, 1:-1], a[:-2, 1:-1], a[2:, 1:-1], a[1:-1, :-2], a[1:-1, 2:]
    # A literal would be a double.
    names = dict(zip("cnswe", views), fifth=a.dtype.type(0.2))
    return evaluate("fifth * (c + n + s + w + e)", names)


NUMEXPR: dict[Function, Function] = {
    workloads.chain: _expression("sqrt(a*a + b*b) * exp(-a) + 2*b"),
    workloads.softmax: _numexpr_softmax,
    workloads.layer_norm: _numexpr_layer_norm,
    workloads.stencil: _numexpr_stencil,
    workloads.column_sums: _expression("sum(a, axis=0)"),
    workloads.row_sums: _expression("sum(a, axis=1)"),
    # Its sum over all adds in sequence, which in float32 is far from right.
    workloads.total: lambda evaluate, a, b: evaluate("sum(a, axis=1)", {"a": a}).sum(),
    workloads.dot: lambda evaluate, a, b: evaluate("sum(a*b, axis=1)", {"a": a, "b": b}).sum(),
    workloads.add_transposed: lambda evaluate, a, b: evaluate("a + b", {"a": a, "b": b.T}),
    workloads.add: _expression("a + b"),
}


def _as_they_are(*functions: Function) -> dict[Function, Function]:
    return {function: function for function in functions}


PYOPENCL = _as_they_are(
    workloads.chain,
    workloads.total,
    workloads.add,
    workloads.ten_operations,
    workloads.hundred_chains,
    workloads.slices,
    routines.cumsum,
) | {workloads.dot: lambda xp, a, b: xp.dot(a, b)}

TINYGRAD = _as_they_are(
    workloads.chain,
    workloads.stencil,
    workloads.column_sums,
    workloads.row_sums,
    workloads.total,
    workloads.dot,
    workloads.add_transposed,
    workloads.add,
    workloads.ten_operations,
    routines.matmul,
    routines.dense_layer,
) | {
    workloads.softmax: lambda xp, a, b: a.softmax(axis=1),
    workloads.layer_norm: lambda xp, a, b: a.layernorm(eps=1e-5) * b[0] + b[1],
}
