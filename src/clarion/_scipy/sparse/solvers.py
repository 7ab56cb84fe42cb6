"""Iterative solvers of ``A @ x = b``. The host reads one small result in each step.

Each returns the solution and 0 once the residual is at most ``rtol`` of ``b`` or ``atol``. If it is
not by ``maxiter`` steps, the second result is that number. It is negative after a breakdown.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.callsite import warn
from clarion._core.dtypes import FLOAT64
from clarion._numpy.arguments import promoted
from clarion._numpy.creation import asarray, zeros
from clarion._numpy.execution import compute
from clarion._numpy.joining import append, stack
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import ufunc
from clarion._numpy.routines.basics import is_host_the_device
from clarion._scipy.sparse.arrays import sparray
from clarion._scipy.sparse.operators import aslinearoperator

_Callback = Callable[[Any], object] | None
# With fewer unknowns, a step takes the host longer than the device.
_LEAST_AHEAD = 1 << 20


def _dot(a: Array, b: Array) -> Array:
    """As a sum, which shares a kernel with the update before it."""
    total: Array = ((a.conj() if a.dtype.kind == "c" else a) * b).sum()
    return total


def _norm(squares: Array) -> float:
    return math.sqrt(squares.real)


class _System:
    def __init__(
        self, A: Any, b: Any, x0: Any, M: Any, rtol: float, atol: Any, maxiter: Any
    ) -> None:
        matrix, b = aslinearoperator(A), asarray(b)
        if (n := matrix.shape[0]) != matrix.shape[1] or b.shape not in ((n,), (n, 1)):
            raise ValueError(f"A must be square and b suit it, not {matrix.shape} and {b.shape}")
        if atol is None or isinstance(atol, str) or atol < 0:
            raise ValueError(f"atol must be a real, non-negative number, not {atol!r}")
        dtypes = [
            x if x is not None and x.kind in "fc" else FLOAT64 for x in (matrix.dtype, b.dtype)
        ]
        dtype = promoted(b._storage.runtime, *dtypes, np.float32)
        self.b, self.multiply = b.astype(dtype).ravel(), matrix.matvec
        self.is_preconditioned = M is not None
        if M is not None and (M := aslinearoperator(M)).shape != matrix.shape:
            raise ValueError(f"M has the shape {M.shape}, and A {matrix.shape}")
        self.precondition: Callable[[Array], Array] = (lambda r: r) if M is None else M.matvec
        self.size = _norm(_dot(self.b, self.b))
        if isinstance(x0, str) and x0 == "Mb":
            x0 = self.precondition(self.b.copy())
        x = zeros(n, dtype, device=b.device) if x0 is None else asarray(x0, dtype, device=b.device)
        if x.shape not in ((n,), (n, 1)):
            raise ValueError(f"x0 has the shape {x.shape}, and A {matrix.shape}")
        self.x = x.flatten() if self.size else self.b
        self.r = self.b.copy() if x0 is None or not self.size else self.residual()
        self.tolerance = max(float(atol), float(rtol) * self.size)
        self.steps = 10 * n if maxiter is None else maxiter
        self.epsilon = float(np.finfo(dtype).eps)

    def residual(self) -> Array:
        return ufunc("subtract", self.b, self.multiply(self.x))

    def is_solved(self, norm: float) -> bool:
        return norm < self.tolerance or norm == 0


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: _Callback = None,
) -> tuple[Array, int]:
    """Conjugate gradients, for a Hermitian, positive definite ``A``. ``M`` is near its inverse.

    Returns the solution, and 0 or the number of steps that were not enough.
    """
    system = _System(A, b, x0, M, rtol, atol, maxiter)
    x, r, p, last = system.x, system.r, None, None
    # The device can make the next product while the host reads the residual. A caller's own
    # functions would notice that last, needless call.
    is_ahead = isinstance(A, sparray) and M is None and r.size >= _LEAST_AHEAD
    is_ahead = is_ahead and not is_host_the_device(r)
    for _ in range(system.steps):
        squares = _dot(r, r)
        if is_ahead:
            compute(squares)
        elif system.is_solved(_norm(squares)):
            return x, 0
        z = system.precondition(r)
        rho = _dot(r, z) if system.is_preconditioned else squares
        if p is None:
            p = z.copy()
        else:
            p[...] = z + p * (rho / last)
        q = system.multiply(p)
        alpha, last = rho / _dot(p, q), rho
        if is_ahead:
            compute(alpha)
            if system.is_solved(_norm(squares)):
                return x, 0
        x += alpha * p
        r -= alpha * q
        del z, q
        if callback is not None:
            callback(x)
    return x, system.steps


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: _Callback = None,
) -> tuple[Array, int]:
    """Stabilised biconjugate gradients, for any square ``A``. ``M`` is near its inverse.

    Returns the solution, and 0, the number of steps that were not enough, or below 0 a breakdown.
    """
    system = _System(A, b, x0, M, rtol, atol, maxiter)
    x, r, tiny = system.x, system.r, system.epsilon**2
    shadow, p, v = r.copy(), r * 0, r * 0
    last = alpha = omega = asarray(1, r.dtype, device=r.device)
    for _ in range(system.steps):
        rho = _dot(shadow, r)
        squares, overlap, weight = abs(stack([_dot(r, r), rho, omega])).tolist()
        if system.is_solved(math.sqrt(squares)):
            return x, 0
        if min(overlap, weight) < tiny:
            return x, -10 if overlap < tiny else -11
        p = (p - omega * v) * (rho / last * (alpha / omega)) + r
        v = system.multiply(step := system.precondition(p))
        alpha, last = rho / (reach := _dot(shadow, v)), rho
        r = r - alpha * v
        squares, overlap = abs(stack([_dot(r, r), reach])).tolist()
        if not overlap:
            return x, -11
        x += alpha * step
        if system.is_solved(math.sqrt(squares)):
            return x, 0
        t = system.multiply(step := system.precondition(r))
        omega = _dot(t, r) / _dot(t, t)
        x += omega * step
        r = r - omega * t
        if callback is not None:
            callback(x)
    return x, system.steps


class _LeastSquares:
    """The small problem of a cycle of GMRES, kept triangular on the host by Givens's rotations."""

    def __init__(self, norm: float, length: int, dtype: Any) -> None:
        self._triangle = np.zeros((length + 1, length), np.result_type(dtype, float))
        self._target = np.zeros(length + 1, self._triangle.dtype)
        self._target[0] = norm
        self._rotations: list[NDArray[Any]] = []

    def add(self, values: NDArray[Any]) -> float:
        """Add a column of the Hessenberg matrix, and return the norm of the residual."""
        column, k = self._triangle[:, len(self._rotations)], len(self._rotations)
        column[: k + 2] = values
        for j, rotation in enumerate(self._rotations):
            column[j : j + 2] = rotation @ column[j : j + 2]
        length = math.hypot(*abs(column[k : k + 2]))
        c, s = column[k : k + 2] / length if length else (0, 1)
        self._rotations.append(np.array([[np.conj(c), np.conj(s)], [-s, c]]))
        column[k : k + 2] = length, 0
        self._target[k : k + 2] = self._rotations[-1] @ self._target[k : k + 2]
        return float(abs(self._target[k + 1]))

    def solution(self) -> NDArray[Any]:
        y = self._target[: len(self._rotations)].copy()
        for k in reversed(range(len(y))):
            y[k] = y[k] / self._triangle[k, k] if self._triangle[k, k] else 0
            y[:k] -= y[k] * self._triangle[:k, k]
        return y


def _extend(basis: Array, k: int, w: Array) -> tuple[NDArray[Any], float]:
    """Make ``w`` the next vector of the basis. Return its coordinates, and its length before."""
    known, squares = basis[: k + 1], _dot(w, w)
    coordinates: Any = 0
    # Twice is as accurate as one vector at a time, and takes far fewer launches.
    for _ in range(2):
        part = (known @ w.conj()).conj()
        w, coordinates = w - part @ known, part + coordinates
    length = ufunc("sqrt", _dot(w, w).real)
    basis[k + 1] = w / length
    found = append(coordinates, stack([length, squares])).get()
    return found[:-1], math.sqrt(found[-1].real)


def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: _Callback = None,
    callback_type: str | None = None,
) -> tuple[Array, int]:
    """Generalised minimal residuals, for any square ``A``, in cycles of ``restart`` steps.

    ``maxiter`` counts cycles. With the type ``"x"`` the callback gets the solution after each, and
    with ``"pr_norm"`` the relative, preconditioned residual after each step. ``"legacy"`` is
    like that, and makes ``maxiter`` count steps.
    """
    if callback_type not in ("x", "pr_norm", "legacy", None):
        raise ValueError(f"callback_type is 'x', 'pr_norm' or 'legacy', not {callback_type!r}")
    if callback is not None and callback_type is None:
        warn("gmres was called without specifying `callback_type`", DeprecationWarning)
    kind = None if callback is None else callback_type or "legacy"
    system, steps = _System(A, b, x0, M, rtol, atol, maxiter), 0
    x, r, length = system.x, system.r, min(20 if restart is None else restart, system.x.size)
    if system.is_solved(norm := _norm(_dot(r, r))):
        return x, 0
    basis, scaled = (
        zeros((length + 1, x.size), x.dtype, device=x.device),
        system.precondition(system.b),
    )
    # A cycle sees only the preconditioned residual, so its goal is corrected after each.
    goal, caution = _norm(_dot(scaled, scaled)) * min(system.tolerance / system.size, 1), 1.0
    for _ in range(system.steps):
        z = system.precondition(r)
        small = _LeastSquares(estimate := _norm(_dot(z, z)), length, x.dtype)
        basis[0], is_exhausted = z / estimate, False
        for k in range(length):
            column, before = _extend(basis, k, system.precondition(system.multiply(basis[k])))
            is_exhausted = column[-1].real <= system.epsilon * before
            estimate, steps = small.add(column), steps + 1
            if callback is not None and kind != "x":
                callback(np.float64(estimate / system.size))
            if estimate <= goal or is_exhausted or (kind == "legacy" and steps == system.steps):
                break
        y = small.solution()
        x += asarray(y, x.dtype, device=x.device) @ basis[: len(y)]
        r = system.residual()
        norm = _norm(_dot(r, r))
        if callback is not None and kind == "x":
            callback(x)
        if norm <= system.tolerance or is_exhausted or (kind == "legacy" and steps == system.steps):
            break
        caution = max(caution / 4, system.epsilon) if estimate <= goal else min(caution * 1.5, 1)
        goal = estimate * min(caution, system.tolerance / norm)
    return x, 0 if norm <= system.tolerance else system.steps
