"""Arrays in NumPy's files."""

from typing import Any

import numpy as np

from clarion._api.execution import asnumpy


def save(file: Any, arr: Any, allow_pickle: bool = True) -> None:
    """Write an array to a ``.npy`` file."""
    np.save(file, asnumpy(arr), allow_pickle)


def savez(file: Any, *args: Any, **kwds: Any) -> None:
    """Write several arrays to one ``.npz`` file."""
    np.savez(file, *map(asnumpy, args), **{name: asnumpy(x) for name, x in kwds.items()})  # type: ignore[arg-type]
