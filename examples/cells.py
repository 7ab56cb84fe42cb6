"""Counting bright spots in a noisy picture. Plain NumPy and SciPy: try `clarion run` on it."""

import sys

import numpy as np
from scipy import ndimage

side = int(sys.argv[1]) if len(sys.argv) > 1 else 200
generator = np.random.default_rng(0)
spots = ndimage.gaussian_filter(1.0 * (generator.random((side, side)) < 0.001), 3) * 60
picture = spots + np.linspace(0, 1, side) + generator.normal(0, 0.15, (side, side))

clean = ndimage.median_filter(picture, 3)
even = clean - ndimage.uniform_filter(clean, 31, mode="nearest")
labels, count = ndimage.label(ndimage.binary_opening(even > 0.3))
areas = ndimage.sum_labels(labels > 0, labels, np.arange(1, count + 1))

print(f"{count} spots, with a mean area of {areas.mean():.3f}")
row, column = ndimage.center_of_mass(even, labels, int(areas.argmax()) + 1)
print(f"the largest is at {row:.3f}, {column:.3f}")
