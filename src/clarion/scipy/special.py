"""Special functions, which fuse. SciPy's other names run on the host."""

from clarion._scipy import namespace as _namespace
from clarion._scipy.special import (
    digamma,
    erf,
    erfc,
    erfinv,
    expit,
    gamma,
    gammaln,
    i0,
    i1,
    j0,
    j1,
    logit,
    logsumexp,
    ndtr,
    ndtri,
    softmax,
    xlogy,
)
from clarion.scipy import _notes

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
