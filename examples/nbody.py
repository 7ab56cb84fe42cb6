"""A spiral of stars under gravity, by leapfrog. Plain NumPy: try `clarion run` on it."""

import numpy as np

SOFTENING = 0.05


def separations(places):
    apart = places[None] - places[:, None]
    return apart, np.sqrt(np.einsum("ijk,ijk->ij", apart, apart) + SOFTENING**2)


def accelerations(places, masses):
    apart, distances = separations(places)
    return (apart * (masses / distances**3)[..., None]).sum(axis=1)


def energy(places, speeds, masses):
    potential = np.triu(np.outer(masses, masses) / separations(places)[1], 1).sum()
    return masses @ np.linalg.norm(speeds, axis=1) ** 2 / 2 - potential


count, dt = 200, 0.002
radii, angles = np.sqrt(np.linspace(0.01, 1, count)), np.arange(count) * 2.4
places = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), np.sin(7 * angles) / 20])
speeds, masses = np.cross([0.0, 0.0, 1.0], places), np.full(count, 1 / count)
before = energy(places, speeds, masses)
for _ in range(25):
    places += dt / 2 * speeds
    speeds += dt * accelerations(places, masses)
    places += dt / 2 * speeds
print(f"energy {before:.8f} before, {energy(places, speeds, masses):.8f} after")
