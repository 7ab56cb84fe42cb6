"""Whole programs on grids, in plain NumPy style. They write into slices."""

from typing import Any


def heat(xp: Any, start: Any, steps: int) -> Any:
    u = start.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.2 * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
    return u


def wave(xp: Any, start: Any, steps: int) -> Any:
    """Leapfrog in three dimensions."""
    u, before = start.copy(), start.copy()
    for _ in range(steps):
        inner = u[1:-1, 1:-1, 1:-1]
        laplacian = (
            u[2:, 1:-1, 1:-1]
            + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1]
            + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:]
            + u[1:-1, 1:-1, :-2]
            - 6 * inner
        )
        before[1:-1, 1:-1, 1:-1] = 2 * inner - before[1:-1, 1:-1, 1:-1] + 0.1 * laplacian
        u, before = before, u
    return u


def _carried(f: Any, u: Any, v: Any, dt: float, viscosity: float) -> Any:
    middle = f[1:-1, 1:-1]
    advection = u[1:-1, 1:-1] * (middle - f[1:-1, :-2]) + v[1:-1, 1:-1] * (middle - f[:-2, 1:-1])
    diffusion = f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1] - 4 * middle
    return middle + dt * (viscosity * diffusion - advection)


def fluid(xp: Any, u: Any, v: Any, steps: int, relaxations: int) -> Any:
    """Incompressible flow in a box with a moving lid, by projection, on a grid of unit cells."""
    dt, viscosity = 0.1, 0.5
    u, v, p = u.copy(), v.copy(), xp.zeros_like(u)
    for _ in range(steps):
        un, vn = u.copy(), v.copy()
        u[1:-1, 1:-1] = _carried(un, un, vn, dt, viscosity)
        v[1:-1, 1:-1] = _carried(vn, un, vn, dt, viscosity)
        source = (u[1:-1, 2:] - u[1:-1, :-2] + v[2:, 1:-1] - v[:-2, 1:-1]) / (2 * dt)
        for _ in range(relaxations):
            p[1:-1, 1:-1] = (p[1:-1, 2:] + p[1:-1, :-2] + p[2:, 1:-1] + p[:-2, 1:-1] - source) / 4
            p[:, 0] = p[:, 1]
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
            p[-1, :] = 0
        u[1:-1, 1:-1] -= dt / 2 * (p[1:-1, 2:] - p[1:-1, :-2])
        v[1:-1, 1:-1] -= dt / 2 * (p[2:, 1:-1] - p[:-2, 1:-1])
        for velocity in (u, v):
            velocity[:, 0] = 0
            velocity[:, -1] = 0
            velocity[0, :] = 0
        u[-1, :] = 1
        v[-1, :] = 0
    return u, v, p


def _half_step(u: Any, r: float) -> None:
    """Explicit along the last axis; implicit along the one before, by the Thomas algorithm."""
    u[..., 1:-1] += r * (u[..., 2:] - 2 * u[..., 1:-1] + u[..., :-2])
    rows, upper = u.shape[-2], [0.0]
    for i in range(1, rows - 1):
        pivot = 1 + 2 * r - r * upper[-1]
        upper.append(r / pivot)
        u[..., i, :] = (u[..., i, :] + r * u[..., i - 1, :]) / pivot
    for i in range(rows - 2, 0, -1):
        u[..., i, :] += upper[i] * u[..., i + 1, :]


def adi(xp: Any, start: Any, steps: int) -> Any:
    """Diffusion on a plate, or a stack of them, in sweeps over rows and then over columns."""
    u = start.copy()
    for _ in range(steps):
        _half_step(u, 0.4)
        _half_step(u.swapaxes(-1, -2), 0.4)
    return u
