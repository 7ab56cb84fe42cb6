"""Clusters by k-means. Plain NumPy: try `clarion run` on it."""

import numpy as np

generator = np.random.default_rng(0)
truth = np.array([[0.0, 0.0], [9.0, 1.0], [2.0, 8.0], [-7.0, 5.0]])
points = truth[generator.integers(len(truth), size=20_000)] + generator.normal(size=(20_000, 2))

# Each new centre starts at the point that is farthest from the others.
centres = points[:1]
while len(centres) < len(truth):
    distances = ((points[:, None] - centres) ** 2).sum(axis=2)
    centres = np.vstack([centres, points[distances.min(axis=1).argmax()]])

while True:
    labels = np.argmin((centres**2).sum(axis=1) - 2 * points @ centres.T, axis=1)
    sums = np.zeros_like(centres)
    np.add.at(sums, labels, points)
    earlier, centres = centres, sums / np.bincount(labels)[:, None]
    if np.allclose(earlier, centres):
        break
print("centres", np.rint(centres[np.argsort(centres[:, 0])]).astype(int).tolist())
