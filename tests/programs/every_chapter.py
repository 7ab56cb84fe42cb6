"""A little of each chapter of the API against NumPy, to try other versions of the dependencies."""

import pickle

import numpy as np

import clarion as xp


def work(m, a, n):
    yield m.linspace(0, 1, 5, dtype="float32") + m.eye(5, dtype="float32")
    yield m.where(a > 3, m.exp(a / 8), m.clip(a, 1, 2)).astype("float16")
    yield m.concatenate([a, m.flip(a)]).reshape(3, -1).T
    yield m.pad(m.roll(a, 1), 1)
    yield np.add(a, 1, where=a > 2, out=m.zeros_like(a))
    yield np.std(a, axis=0, ddof=1)
    yield m.nanmax(a, axis=1, keepdims=True)
    yield m.asarray(m.iinfo(n.dtype).max, dtype=m.result_type(n, 1))
    yield m.from_dlpack(np.arange(3))
    yield m.einsum("ij,kj", a, a)
    yield m.cumsum(n)
    yield m.sort(n)
    yield a[n % 3, 1:]
    yield m.linalg.norm(a)
    yield m.fft.rfft(a)
    yield pickle.loads(pickle.dumps(a))


inputs = np.arange(12, dtype="float32").reshape(3, 4), np.array([5, 1, 4], "int32")
arrays = list(map(xp.asarray, inputs))
for got, wanted in zip(list(work(xp, *arrays)), work(np, *inputs), strict=True):
    np.testing.assert_allclose(got.get(), wanted, rtol=1e-3, strict=True)
xp.from_dlpack(host := np.zeros(2, "int32"), copy=False)[0] = 1
assert host.tolist() == [1, 0]
assert str(arrays[0]) == str(inputs[0])
assert 0.4 < xp.random.default_rng(0).random(1000, "float32").mean() < 0.6
assert xp.counters().host_fallbacks == 0
for module in (xp, xp.fft, xp.linalg, xp.memory, xp.random):
    assert all(hasattr(module, name) for name in module.__all__), module
