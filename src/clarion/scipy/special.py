"""Special functions, which fuse. SciPy's other names run on the host."""

import typing as _typing

from clarion._scipy import namespace as _namespace
from clarion._scipy.special import expit, logsumexp, softmax, xlogy
from clarion.scipy import _notes

if _typing.TYPE_CHECKING:
    from typing import Any

    from clarion._numpy.ndarray import Array

    # These are made at run time, so editors and type checkers need their signatures here.
    def digamma(x: Any, /, out: Any = None) -> Array: ...
    def erf(x: Any, /, out: Any = None) -> Array: ...
    def erfc(x: Any, /, out: Any = None) -> Array: ...
    def erfinv(x: Any, /, out: Any = None) -> Array: ...
    def gamma(x: Any, /, out: Any = None) -> Array: ...
    def gammaln(x: Any, /, out: Any = None) -> Array: ...
    def i0(x: Any, /, out: Any = None) -> Array: ...
    def i1(x: Any, /, out: Any = None) -> Array: ...
    def j0(x: Any, /, out: Any = None) -> Array: ...
    def j1(x: Any, /, out: Any = None) -> Array: ...
    def logit(x: Any, /, out: Any = None) -> Array: ...
    def ndtr(x: Any, /, out: Any = None) -> Array: ...
    def ndtri(x: Any, /, out: Any = None) -> Array: ...
else:
    from clarion._scipy.special import (
        digamma,
        erf,
        erfc,
        erfinv,
        gamma,
        gammaln,
        i0,
        i1,
        j0,
        j1,
        logit,
        ndtr,
        ndtri,
    )


__all__ = [
    "digamma",
    "erf",
    "erfc",
    "erfinv",
    "expit",
    "gamma",
    "gammaln",
    "i0",
    "i1",
    "j0",
    "j1",
    "logit",
    "logsumexp",
    "ndtr",
    "ndtri",
    "softmax",
    "xlogy",
]

__getattr__ = _notes.documented(globals(), _namespace.publish(globals()))
