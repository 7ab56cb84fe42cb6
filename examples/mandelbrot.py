"""The Mandelbrot set, with masks. Plain NumPy: try `clarion run` on it."""

import numpy as np

y, x = np.ogrid[-1.1:1.1:22j, -2:0.6:72j]
c = x + 1j * y
z, steps, is_bounded = np.zeros_like(c), np.zeros(c.shape, int), np.ones(c.shape, bool)
for _ in range(30):
    z[is_bounded] = z[is_bounded] ** 2 + c[is_bounded]
    is_bounded[np.abs(z) > 2] = False
    steps += is_bounded
for row in np.digitize(steps, [3, 5, 8, 14, 30]).tolist():
    print("".join(" .:+*#"[level] for level in row))
print(f"{np.count_nonzero(is_bounded)} points stay bounded")
