"""Flow in a box with a moving lid, by projection. Plain NumPy: try `clarion run` on it."""

import numpy as np


def laplacian(f):
    return f[2:, 1:-1] + f[:-2, 1:-1] + f[1:-1, 2:] + f[1:-1, :-2] - 4 * f[1:-1, 1:-1]


def slopes(f, h):
    return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h), (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)


def step(u, v, p, h, dt, viscosity):
    inside = np.s_[1:-1, 1:-1]
    (ux, uy), (vx, vy) = slopes(u, h), slopes(v, h)
    du = viscosity * laplacian(u) / h**2 - u[inside] * ux - v[inside] * uy
    dv = viscosity * laplacian(v) / h**2 - u[inside] * vx - v[inside] * vy
    u[inside] += dt * du
    v[inside] += dt * dv
    source = (slopes(u, h)[0] + slopes(v, h)[1]) * h**2 / dt
    for _ in range(8):
        p[inside] += (laplacian(p) - source) / 4
        p[:, 0], p[:, -1], p[0] = p[:, 1], p[:, -2], p[1]
    px, py = slopes(p, h)
    u[inside] -= dt * px
    v[inside] -= dt * py


side = 48
u, v, p = np.zeros((3, side, side))
u[-1] = 1
for _ in range(40):
    step(u, v, p, 1 / side, 0.001, 0.1)
    energy = float(np.mean(u**2 + v**2) / 2)
print(f"kinetic energy {energy:.8f}, fastest return flow {-u.min():.8f}")
