"""Whether Clarion's values are NumPy's, within what a call allows."""

import numpy as np


def leaves(result):
    if isinstance(result, list | tuple):
        return [leaf for each in result for leaf in leaves(each)]
    return [result]


def compare_results(got, wanted, call):
    """Both are on the host."""
    _compare_forms(got, wanted)
    if call.judge:
        call.judge(got, wanted)
        return
    pairs = list(zip(leaves(got), leaves(wanted)))
    references = leaves(call.reference()) if call.reference else [None] * len(pairs)
    for (ours, theirs), reference in zip(pairs, references, strict=True):
        if isinstance(theirs, np.ndarray | np.generic | float | complex):
            compare_values(np.asarray(ours), np.asarray(theirs), call, reference)
        else:
            assert ours == theirs, f"got {ours!r}, not {theirs!r}"


def _compare_forms(got, wanted):
    if isinstance(wanted, list | tuple):
        kind = list if isinstance(wanted, list) else tuple
        assert isinstance(got, kind), f"got a {type(got).__name__}, not a {kind.__name__}"
        assert len(got) == len(wanted), f"got {len(got)} results, not {len(wanted)}"
        for pair in zip(got, wanted):
            _compare_forms(*pair)
    elif isinstance(wanted, np.ndarray | np.generic):
        got = np.asarray(got)
        assert got.dtype == wanted.dtype, f"got dtype {got.dtype}, not {wanted.dtype}"
        assert got.shape == wanted.shape, f"got shape {got.shape}, not {wanted.shape}"


def compare_values(got, wanted, call, reference=None):
    is_right = _is_near(got, wanted, call)
    if reference is not None:
        is_right = is_right | _is_near(got, np.asarray(reference).astype(wanted.dtype), call)
    if call.ignored is not None:
        is_right = is_right | (call.ignored(wanted) if callable(call.ignored) else call.ignored)
    wrong = np.flatnonzero(~is_right)
    assert not wrong.size, (
        f"{wrong.size} of {wanted.size} differ by over {np.max(call.ulps):g} ulps, at {wrong[:4]}: "
        f"got {got.ravel()[wrong[:4]].tolist()}, not {wanted.ravel()[wrong[:4]].tolist()}"
    )


def _is_near(got, wanted, call):
    if wanted.dtype.kind not in "fc":
        return np.asarray(got == wanted)
    parts = (np.real, np.imag) if wanted.dtype.kind == "c" else (np.real,)
    allowed = call.ulps * _last_place(wanted, call)
    is_near = np.ones(wanted.shape, bool)
    for part in parts:
        ours, theirs = part(got).astype(float), part(wanted).astype(float)
        is_same = ours == theirs
        if call.has_signed_zeros:
            is_same &= np.signbit(ours) == np.signbit(theirs)
        is_close = (ours != theirs) & np.isfinite(ours - theirs) & (abs(ours - theirs) <= allowed)
        is_near &= is_same | is_close | (np.isnan(ours) & np.isnan(theirs))
    return is_near


def _last_place(wanted, call):
    scale = call.scale(wanted) if callable(call.scale) else call.scale
    sizes = [np.real(wanted), np.imag(wanted), 0 if scale is None else scale]
    sizes = np.broadcast_arrays(*(abs(np.asarray(each, float)) for each in sizes))
    size = np.max([np.where(np.isfinite(each), each, 0) for each in sizes], axis=0)
    dtypes = [wanted.dtype, np.dtype(call.precision or wanted.dtype)]
    info = max((np.finfo(x) for x in dtypes if x.kind in "fc"), key=lambda each: float(each.eps))
    exponent = np.frexp(np.maximum(size, float(info.tiny)))[1]
    return np.ldexp(float(info.eps), exponent - 1)
