"""SciPy's functions that the device has, and what each costs SciPy."""

import importlib
import inspect
import math
import operator
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from clarion._core.errors import Unsupported
from clarion._drop_in import matrices
from clarion._drop_in.functions import Family
from clarion._native.drop_in import Function, Placement
from clarion._numpy.ndarray import Array

_Arguments = Mapping[str, Any]
# A solver's number of steps is not known in advance, so it is placed as if it took this many.
_STEPS = 100
_PER_ENTRY = 1.2
# One of these functions has about as many kernels as this many lines of array code.
_LINES = 6


def _size(value: Any) -> int:
    return math.prod(getattr(value, "shape", None) or np.shape(value))


def _box(given: _Arguments) -> int:
    """Return the number of elements in a filter's window."""
    for name in ("footprint", "structure", "weights"):
        if given.get(name) is not None:
            return _size(given[name])
    size = 3 if given.get("size") is None else given["size"]
    return int(np.prod(np.broadcast_to(size, np.shape(size) or _rank(given))))


def _rank(given: _Arguments) -> int:
    return int(np.size(given["axes"]) if given.get("axes") is not None else given["input"].ndim)


def _smoothing(given: _Arguments) -> float:
    return _rank(given) * (6 + 2 * float(np.mean(given["sigma"])))


def _resampling(given: _Arguments) -> float:
    order, rank = given.get("order", 3), given["input"].ndim
    growth = np.prod(np.broadcast_to(given["zoom"], rank)) if "zoom" in given else 1
    return float((20 + 4 * (order + 1) ** rank) * growth)


# Matched by part of a function's name: nanoseconds for each pixel, within a factor of two.
_IMAGES: list[tuple[str, Family, Callable[[_Arguments], float]]] = [
    ("spline_filter", Family.JOINING, lambda given: 10 * _rank(given)),
    ("gaussian_filter1d", Family.FUSED, lambda given: _smoothing(given) / _rank(given)),
    ("gaussian_filter", Family.FUSED, _smoothing),
    ("gaussian", Family.FUSED, lambda given: _smoothing(given) * _rank(given)),
    ("correlate convolve", Family.FUSED, lambda given: 5 + 0.7 * _box(given)),
    ("median rank percentile", Family.FUSED, lambda given: 15 * _box(given)),
    ("binary", Family.FUSED, lambda given: 10 * max(given.get("iterations", 1), 1) ** 0.5),
    ("map_coordinates affine shift zoom rotate", Family.JOINING, _resampling),
    ("label mean center_of_mass", Family.INDEXED, lambda _: 10),
    ("1d", Family.FUSED, lambda _: 8),
    ("_ sobel prewitt laplace", Family.FUSED, lambda given: 8 * _rank(given)),
]


def _convolving(given: _Arguments) -> float:
    sizes = _size(given["in1"]), _size(given["in2"])
    return max(sizes) * min(2 * min(sizes), 60 if "2d" not in given["name"] else math.inf)


def _solving(given: _Arguments) -> float:
    entries = (
        matrices.measure(x)[0] if id(type(x := given["A"])) in matrices.TYPES else _size(x) / 8
    )
    steps = min(given.get("maxiter") or _STEPS, _STEPS)
    return float(steps * (_PER_ENTRY * entries + 6 * _size(given["b"])))


def _multiplying(arguments: tuple[Any, ...], _: Any) -> float:
    step = 1 if id(type(arguments[0])) in matrices.TYPES else -1
    matrix, x = arguments[::step]
    columns = _size(x) / max(matrix.shape[::step][-1], 1)
    return float(_PER_ENTRY * matrices.measure(matrix)[0] * (1 + columns) / 2)


def _estimate(ours: Any, cost: Callable[[_Arguments], float]) -> Callable[..., float]:
    names = list(inspect.signature(ours).parameters)

    def estimate(arguments: tuple[Any, ...], options: Any) -> float:
        try:
            return cost(dict(zip(names, arguments), **options or {}, name=ours.__name__))
        except (AttributeError, IndexError, KeyError, TypeError, ValueError):
            # SciPy will say what is wrong with the call.
            return 0

    return estimate


def _refusing(ours: Any, is_refused: Callable[..., bool]) -> Callable[..., Any]:
    def function(*arguments: Any, **options: Any) -> Any:
        if is_refused(*arguments, **options):
            raise Unsupported(f"SciPy is better at this call of {ours.__name__}")
        return ours(*arguments, **options)

    return function


def _has_many_iterations(
    _: Any, structure: Any = None, iterations: Any = 1, *__: Any, **___: Any
) -> bool:
    """Whether to leave it to SciPy, which revisits only changed pixels, not the whole image."""
    return not 1 <= iterations <= _STEPS


def _has_other_dtypes(*arguments: Any, **_: Any) -> bool:
    """Whether there are integers or two precisions, where SciPy's result varies by version."""
    dtypes = {getattr(each, "dtype", np.dtype(float)) for each in arguments}
    return len(dtypes) != 1 or dtypes.pop() not in (np.float32, np.float64)


def _described(module: str, name: str, theirs: Any, ours: Any) -> Function | None:
    if isinstance(theirs, np.ufunc):
        function = Function(f"{module}.{name}", theirs, _refusing(ours, _has_other_dtypes))
        function.family, function.cost, function.written = Family.JOINING, 15, theirs.nin
        return function
    cost: Callable[[_Arguments], float]
    if module == "scipy.ndimage" and name != "generate_binary_structure":
        family, each = next(row[1:] for row in _IMAGES if any(x in name for x in row[0].split()))
        cost = lambda given: each(given) * _size(given["input"])  # noqa: E731
    elif module == "scipy.signal":
        family, cost = Family.FUSED if "2d" in name else Family.TUNED, _convolving
    elif module == "scipy.special":
        family, cost = (
            Family.TRANSCENDENTAL,
            lambda given: 12 * _size(given.get("a", given.get("x"))),
        )
    elif name in ("cg", "bicgstab", "gmres"):
        family, cost = Family.JOINING, _solving
    else:
        return None
    on_device = _refusing(ours, _has_many_iterations) if name.startswith("binary") else ours
    function = Function(f"{module}.{name}", theirs, on_device)
    function.family, function.estimate, function.out_name = family, _estimate(ours, cost), "output"
    function.waits, function.lines = family is Family.INDEXED, _LINES
    if "output" in (names := list(inspect.signature(ours).parameters)):
        function.written = names.index("output")
    return function


def _add_functions(policy: Placement, module: ModuleType) -> None:
    ours = importlib.import_module(f"clarion.{module.__name__}")
    for name in ours.__all__:
        theirs = getattr(module, name, None)
        if function := theirs and _described(module.__name__, name, theirs, getattr(ours, name)):
            function.is_scipys = True
            policy.functions[theirs] = function


def _product(left: Any, right: Any) -> Any:
    result = left @ right
    if type(result) is not Array or result.size == 1:
        raise Unsupported("SciPy gives a number for some products")
    return result


def _add_matrices(policy: Placement, module: ModuleType) -> None:
    for format in ("csr", "csc", "coo", "dia", "bsr"):
        kinds = [getattr(module, f"{format}_{each}") for each in ("array", "matrix")]
        matrices.TYPES.update(zip(map(id, kinds), kinds))
    products: dict[str, Any] = {
        "@": operator.matmul,
        "*": operator.mul,
        "dot": lambda a, x: a.dot(x),
    }
    for name, on_host in products.items():
        function = policy.products[name] = Function("a sparse product", on_host, _product)
        function.family, function.estimate, function.is_scipys = Family.JOINING, _multiplying, True
    policy.matrix_types, policy.matrices = matrices.TYPES, matrices


def add(policy: Placement, module: ModuleType) -> None:
    if module.__name__ == "scipy.sparse":
        _add_matrices(policy, module)
    else:
        _add_functions(policy, module)
