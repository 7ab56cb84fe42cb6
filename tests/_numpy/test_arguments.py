"""Unusual arguments that NumPy takes give its answer, and those that it refuses are refused."""

import numpy as np
import pytest
from support import agree, same, whole_numbers

import clarion as xp

pytestmark = pytest.mark.any_schedule

HOST = whole_numbers((3, 3), "float64")

REFUSED = [
    lambda xp, a: xp.cumsum(a, (0, 1)),
    lambda xp, a: xp.sort(a, (0, 1)),
    lambda xp, a: xp.partition(a, 0, (0, 1)),
    lambda xp, a: xp.take(a, [0], (1, 0)),
    lambda xp, a: xp.repeat(a, 2, (1, 0)),
    lambda xp, a: xp.swapaxes(a, None, 0),
    lambda xp, a: xp.diff(a, axis=None),
    lambda xp, a: xp.concatenate([a, a], 0.0),
    lambda xp, a: xp.concatenate([a, a], out=[1]),
    lambda xp, a: xp.copyto(a, 1.0, where=a),
    lambda xp, a: xp.searchsorted(a[0], 2, sorter=[0]),
    lambda xp, a: xp.interp(a * 1j, [1, 3], [1, 2]),
    lambda xp, a: xp.eye(2, order="K"),
    lambda xp, a: xp.mgrid[0:4:0],
    lambda xp, a: a.flags["_array"],
    lambda xp, a: a.setflags(uic=True),
]


@pytest.mark.parametrize("call", REFUSED)
def test_what_numpy_refuses(call):
    with pytest.raises((TypeError, ValueError, KeyError, ZeroDivisionError)) as numpys:
        call(np, HOST.copy())
    with pytest.raises(numpys.type):
        call(xp, xp.asarray(HOST))


def test_an_order_of_none_is_the_default():
    def strides(xp, a):
        made = [xp.zeros((2, 3), order=None), xp.eye(2, order=None), xp.ones_like(a, order=None)]
        made += [a.copy(None), a.astype("f4", None), a.ravel(None), a.reshape(9, order=None)]
        return [each.strides for each in made]

    assert strides(xp, xp.asarray(HOST).T) == strides(np, HOST.T)


def test_edges():
    def program(xp, a):
        xp.fill_diagonal(a, [])
        yield a
        yield xp.indices(())
        yield xp.hanning(1.0)
        yield a.flat < 2

    agree(program, HOST)


def test_an_ellipsis_for_out_asks_for_an_array():
    total = xp.add(xp.asarray(1), 2, out=...)
    total[...] += 1
    same(total, np.array(4))


def test_norms_and_variances():
    def program(xp, a):
        yield xp.linalg.vector_norm(a[0], ord=None)
        yield xp.nanvar(a[0], ddof=3)

    with pytest.warns(RuntimeWarning, match="Degrees of freedom"):
        agree(program, np.array([[3, 4, 12]]), ulps=2)


def test_shared_memory():
    def answers(xp, a):
        pairs = [(a, a[1:]), (a[:, 0], a[:, 1]), (a[0], a[1]), (a, a.copy()), (a, np.ones(2))]
        return [
            question(*pair, **options)
            for question in (xp.shares_memory, xp.may_share_memory)
            for options in ({}, {"max_work": 100})
            for pair in pairs
        ]

    assert answers(xp, xp.asarray(HOST)) == answers(np, HOST)


def test_flags_and_flat():
    def answers(a):
        a.setflags(False, True, False)
        flags, flat = a.flags, a.flat
        seen = [flags.forc, flags.fnc, flags["WRITEBACKIFCOPY"], flags.writeable, flat.base is a]
        return [*seen, float(next(flat)), [float(each) for each in flat]]

    assert answers(xp.asarray(HOST).T) == answers(HOST.copy().T)


def test_questions_about_dtypes():
    assert xp.finfo(dtype=float) == xp.finfo("float64") != xp.finfo("float32")
    assert xp.iinfo(int_type="int8").max == 127
    loop = xp.add.resolve_dtypes((np.dtype("f4"), int, None))
    assert loop == (np.dtype("f4"),) * 3


def test_what_the_host_serves(monkeypatch, tmp_path):
    monkeypatch.setenv("CLARION_FALLBACK", "silent")
    same(xp.logspace(0, 1, 2, base=[2, 3]), np.logspace(0, 1, 2, base=[2, 3]))
    a = xp.asarray(HOST)
    same(xp.add.accumulate(a, (0,)), np.add.accumulate(HOST, (0,)))
    same(xp.add.reduceat(a, [0], (0,)), np.add.reduceat(HOST, [0], (0,)))
    a.tofile(file=tmp_path / "raw")
    assert (tmp_path / "raw").read_bytes() == HOST.tobytes()
    a.setfield(7.0, float)
    same(a, np.full((3, 3), 7.0))
    with open(tmp_path / "archive.dat", "wb") as file:
        xp.savez(file, a=a)
    with xp.load(tmp_path / "archive.dat") as archive:
        assert archive["a"].tolist() == a.tolist()


def test_only_counters_are_subtracted_from_counters():
    with pytest.raises(TypeError, match="unsupported operand"):
        xp.counters() - 1


def test_numpys_integers_as_counts_of_bins():
    def program(m, x):
        yield m.bincount(x, minlength=np.int64(5))
        yield m.bincount(x, x * 2.0, np.uint8(200))
        yield m.bincount(x, minlength=x.max() + 3)
        yield from m.histogram(x * 1.0, np.int64(4))

    agree(program, np.array([0, 1, 1]))


def test_irfft_keeps_float16():
    agree(lambda m, x: [m.fft.irfft(x)], np.array([4, 2], "float16"))
