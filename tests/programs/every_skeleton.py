"""Work that takes every skeleton of a schedule, against NumPy."""

import numpy as np

import clarion as xp


def work(xp, a, long, small):
    yield xp.sqrt(a * a + 1) * 2
    yield a[1:, 3:] - a[:-1, :-3]
    yield a[:64, :64] + a[:64, :64].T
    yield a.sum(axis=1)
    yield a.max(axis=0)
    yield a / a.sum(axis=1, keepdims=True)
    yield long.sum()
    yield long.argmax()
    yield (small * 1j).astype("complex64") * xp.arange(small.size)[::-1].astype("float16")
    yield small // 3 > 1
    a[1:-1, 1:-1] = a[:-2, 1:-1] + a[2:, 1:-1]
    small[::2] = small[::-2]
    small += 1
    a[:33, :65] += a[40:105, :33].T
    a[:35, :77] /= a[:35, :77].max(axis=1, keepdims=True)
    a[:35, 0] += a[40:75].max(axis=1)
    yield a
    yield small


generator = np.random.default_rng(0)
inputs = [generator.integers(1, 9, shape).astype("float32") for shape in ((130, 132), 300_001)]
inputs.append(np.arange(37, dtype="int8"))
for got, wanted in zip(work(xp, *map(xp.asarray, inputs)), work(np, *inputs), strict=True):
    np.testing.assert_allclose(got.get(), wanted, rtol=1e-6)
print(xp.counters().kernels_launched)
