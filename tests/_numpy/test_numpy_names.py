"""NumPy as people write it: everyday names, the protocols, and the fallback for all the rest."""

import pickle

import numpy as np
import pytest
from support import ROOT, Counted, agree, finish, same, start_python, twin, whole_numbers

import clarion as xp

pytestmark = pytest.mark.any_schedule


def test_joining_and_views():
    def program(xp, a):
        yield from (xp.concatenate([a, a.T @ a]), xp.stack([a, a], -1), xp.hstack([a[0], 1, [2]]))
        yield from (xp.roll(a, (1, -5), (0, 1)), xp.tile(a, (2, 1, 2)), a.repeat(2), xp.diff(a, 2))
        yield xp.pad(a, ((1, 0), (2, 1)), constant_values=((1, 2), (3, 4)))
        for mode in ("edge", "wrap", "reflect", "symmetric"):
            yield from (xp.pad(a, 5, mode), xp.pad(a[0], (len(a[0]) - 1, len(a[0])), mode))
        yield from (*xp.array_split(a, 3, 1), xp.rot90(a, 3), xp.atleast_3d(a), a.view("int64"))
        yield np.lib.stride_tricks.sliding_window_view(a, (2, 2))
        xp.hsplit(a, 2)[1][...] = 0
        a.shape = (2, 6)
        yield a

    agree(program, whole_numbers((3, 4), "float64"))


def test_numerics():
    def program(xp, a, gaps):
        yield from (*xp.gradient(a, 0.5, 2, edge_order=2), xp.trapezoid(a, a[0]), xp.cov(a))
        yield xp.interp(a, xp.arange(-4, 5), xp.arange(9) ** 2, right=-1)
        yield from (xp.mgrid[0:2, -1:1:3j], *xp.ogrid[:2, :3], xp.average(a, 1, abs(a[0]) + 1))
        yield from (xp.nanmean(gaps, 1), xp.nanmax(gaps, 0), xp.nanstd(gaps), xp.nan_to_num(gaps))
        yield from (xp.isclose(gaps, a, equal_nan=True), xp.deg2rad(a), xp.fmax(gaps, 1))

    a = whole_numbers((3, 4), "float64")
    agree(program, a, np.where(a > 4, np.nan, a), ulps=8)


def test_options_and_methods_of_ufuncs():
    def program(xp, a):
        yield from (xp.add(a, 1, out=a.copy(), where=a > 0), xp.sqrt(abs(a), dtype="float32"))
        yield from (xp.multiply.outer(a[0], a[1]), xp.add.reduce(a, 1), xp.add.accumulate(a))
        yield from (
            a.sum(0, initial=2, where=a > 0),
            a[:0].max(0, initial=1),
            np.any(a, where=a < 0),
        )

    agree(program, whole_numbers((3, 4), "float64"))


def test_numpys_functions_stay_on_the_device():
    a = xp.asarray(whole_numbers((3, 3)))
    with Counted() as spent:
        results = [np.vstack([a, a]), np.linalg.norm(a), np.fft.fftshift(a), np.mean(a=a, axis=0)]
        assert (np.shape(a), np.iscomplexobj(a), np.shares_memory(a, a[1])) == ((3, 3), False, True)
    assert all(isinstance(each, xp.Array) for each in results)
    assert (spent.bytes_downloaded, spent.host_fallbacks) == (0, 0)


def test_every_other_name_falls_back(monkeypatch):
    host = whole_numbers((3, 3), "float64")
    a = xp.asarray(host)
    assert xp.errstate is np.errstate and xp.issubdtype(a.dtype, xp.floating)
    assert all(hasattr(xp, name) for name in np.__all__ if not name.startswith("_"))
    for call in (lambda: xp.roots([4, 1]), lambda: np.linalg.eig(a), lambda: np.pad(a, 1, "mean")):
        with pytest.raises(xp.FallbackError):
            call()
    monkeypatch.setenv("CLARION_FALLBACK", "warn")
    with Counted() as spent, pytest.warns(xp.FallbackWarning) as caught:
        for _ in range(2):
            same(xp.linalg.eig(a).eigenvalues, np.linalg.eig(host).eigenvalues)
        same(xp.r_["0,2", a[0], a[1]], host[:2])
        same(np.apply_along_axis(sum, 0, a), host.sum(0))
        xp.random.seed(0)
        xp.random.shuffle(a[1])
    assert spent.host_fallbacks == 5
    assert [each.filename for each in caught] == [__file__] * 4
    expected = np.random.RandomState(0).permutation(host[1])
    assert a[1].tolist() == expected.tolist() != host[1].tolist()


def test_pickles():
    a = xp.asarray(whole_numbers((3, 4), "complex64")).T[::2]
    copy, total = pickle.loads(pickle.dumps([a, a.sum()]))
    same(copy, a.get())
    assert xp.isscalar(total) and total == a.sum()
    stored = (ROOT / "tests" / "data" / "array-1.pickle").read_bytes()
    same(pickle.loads(stored), np.arange(6.0).reshape(2, 3).T)
    with twin(fp64=False), pytest.warns(RuntimeWarning, match="loaded as float32"):
        same(pickle.loads(stored), np.arange(6, dtype="float32").reshape(2, 3).T)
    with pytest.raises(ValueError, match="version 2"):
        xp.Array().__setstate__({"version": 2})


def test_files(tmp_path):
    host = whole_numbers((2, 3))
    xp.save(tmp_path / "a.npy", xp.asarray(host).T)
    same(xp.load(tmp_path / "a.npy"), host.T)


def test_corners():
    def program(xp, a, half):
        yield from (a.flat == 3, xp.trapezoid(a, dx=xp.asarray([1.0, 2, 3, 4]), axis=0))
        yield xp.convolve(a[0], xp.asarray([1, np.nan, 3]))
        yield from (xp.vdot(half, half * xp.asarray([1, -1], "f2")), xp.angle(a > 0))
        yield xp.interp(xp.asarray([0.5, 1.5]), [0, 1, 2], [np.inf, np.inf, 1])
        yield from xp.histogram((xp.arange(101) / 100 * 0.7 + 0.1).astype("float32"), 100)
        yield from (xp.select([half > 0, half < 0], [half, 2.5]), xp.quantile(xp.arange(4), 0))
        large = xp.asarray([2**62 + 1, 1])
        xp.copyto(large, 2.5, casting="unsafe", where=xp.asarray([False, True]))
        xp.put(large, [0], [])
        yield large

    agree(program, whole_numbers((3, 4), "float64"), np.float16([300, 300]))
    narrow = xp.asarray([100] * 50, "int8")
    assert abs(xp.random.default_rng(0).uniform(-narrow, narrow)).max() <= 100


def test_numpys_legacy_generator_shuffles_rows(monkeypatch):
    monkeypatch.setenv("CLARION_FALLBACK", "silent")
    rows, wanted = xp.arange(6).reshape(6, 1), np.arange(6).reshape(6, 1)
    xp.random.RandomState(0).shuffle(rows)
    np.random.RandomState(0).shuffle(wanted)
    same(rows, wanted)


def test_results_that_the_first_release_pickled_open_in_a_new_process():
    code = f"""
import pickle
*uniques, slogdet = pickle.load(open({str(ROOT / "tests/data/results-1.pickle")!r}, "rb"))
print([each.values.tolist() for each in uniques], uniques[0].counts, slogdet.sign)
"""
    assert finish(start_python("-c", code)).stdout == "[[1, 2], [1, 2], [1, 2]] [1 2] -1.0\n"
