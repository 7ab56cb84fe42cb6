"""A loaded membrane, by a sparse solve. Plain NumPy and SciPy: try `clarion run` on it."""

import sys

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

side = int(sys.argv[1]) if len(sys.argv) > 1 else 60
line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
stiffness = sparse.kronsum(line, line, format="csr") * (side + 1) ** 2

x = np.linspace(0, 1, side + 2)[1:-1]
load = np.exp(-((x[:, None] - 0.3) ** 2 + (x - 0.6) ** 2) * 50).ravel() * 100
sag, failure = cg(stiffness, load, rtol=1e-10)

print("converged" if not failure else "did not converge")
print(f"deepest {sag.max():.6f}, energy {sag @ (stiffness @ sag) / side**2 / 2:.6f}")
