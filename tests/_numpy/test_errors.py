"""Bad input raises NumPy's exception at the call, and names the values."""

import numpy as np
import pytest
from support import Counted, failing, same, twin

import clarion as xp

# Each is called with a module and its float32 array of shape (2, 3).
BAD_CALLS = [
    (lambda m, x: x + m.ones((4, 5)), r"\(2, ?3\).*\(4, ?5\)"),
    (lambda m, x: m.where(x > 0, x, m.ones(2)), r"\(2,\)"),
    (lambda m, x: m.add(x, x, out=m.ones(3)), r"\(3,\)"),
    (lambda m, x: m.add(x, x, out=m.ones((2, 3), "int32")), "float32.*int32"),
    (lambda m, x: x[0].__iadd__(x), r"\(2, ?3\)"),
    (lambda m, x: x.__setitem__(0, m.ones(2)), r"\(2,\)"),
    (lambda m, x: x.__setitem__(0, "text"), "text"),
    (lambda m, x: x & x, "bitwise_and"),
    (lambda m, x: -(x > 0), "boolean"),
    (lambda m, x: x + None, "NoneType"),
    (lambda m, x: x.astype("int8") ** -1, "negative"),
    (lambda m, x: x.astype("nonsense"), "nonsense"),
    (lambda m, x: x[2], "index 2.*axis 0.*size 2"),
    (lambda m, x: x[:, -4], "index -4.*axis 1.*size 3"),
    (lambda m, x: x[0, 0, 0], "2-dimensional.*3"),
    (lambda m, x: x[..., ...], "ellipsis"),
    (lambda m, x: x[1.5], "1.5"),
    (lambda m, x: x[::0], "zero"),
    (lambda m, x: x[0.5:], "slice indices"),
    (lambda m, x: x.sum(axis=2), "axis 2.*2"),
    (lambda m, x: x.sum(axis=(0, -2)), r"\(0, -2\)"),
    (lambda m, x: x.sum(axis=1.0), "1.0"),
    (lambda m, x: x.argmax(axis=(0, 1)), "tuple"),
    (lambda m, x: x.reshape(4, 2), r"6.*\(4, 2\)"),
    (lambda m, x: x.reshape(-1, -1), r"\(-1, -1\)"),
    (lambda m, x: x.transpose(0, 0), r"\(0, 0\)"),
    (lambda m, x: x.transpose(0), r"\(2, 3\)"),
    (lambda m, x: x.squeeze(1), "axis 1"),
    (lambda m, x: x.copy("Z"), "Z"),
    (lambda m, x: m.expand_dims(x, 4), "axis 4"),
    (lambda m, x: m.broadcast_to(x, (3, 3)), r"\(2, ?3\).*\(3, ?3\)"),
    (lambda m, x: m.zeros((2, -1)), r"\(2, -1\)"),
    (lambda m, x: m.zeros(2.0), "2.0"),
    (lambda m, x: m.zeros((1 << 40, 1 << 40)), str(1 << 40)),
    (lambda m, x: m.asarray([[1], [2, 3]]), "inhomogeneous"),
    (lambda m, x: m.arange(0, 5, 0), "zero"),
    (lambda m, x: m.linspace(0, 1, -2), "-2"),
    (lambda m, x: bool(x), r"\(2, 3\)"),
    (lambda m, x: float(x), r"\(2, 3\)"),
    (lambda m, x: len(x[0, 0, ...]), "0-d"),
    (lambda m, x: x.__delitem__(0), "delete"),
    (lambda m, x: hash(x), "unhashable"),
]


@pytest.mark.parametrize(("call", "message"), BAD_CALLS)
def test_bad_calls(call, message):
    host = np.arange(6, dtype="float32").reshape(2, 3)
    with pytest.raises((TypeError, ValueError, IndexError, ZeroDivisionError)) as numpys:
        call(np, host)
    public = next(kind for kind in numpys.type.__mro__ if "._" not in kind.__module__)
    x = xp.asarray(host)
    with pytest.raises(public, match=message):
        call(xp, x)
    same(x, host)


def test_negative_exponents_in_an_array_raise_when_the_result_is_read():
    x, exponents = xp.asarray([2, 3]), xp.asarray([1, -1])
    spoilt = [x**exponents, 3**exponents]
    same(x + 1, [3, 4])
    for each in spoilt:
        with pytest.raises(ValueError, match="negative integer powers") as raised:
            each.get()
        assert "test_errors.py" in "".join(raised.value.__notes__)


def test_a_failed_read_loses_no_pending_error(fresh):
    x = xp.asarray([2, 3])
    spoilt = x ** xp.asarray([1, -1])
    with pytest.raises(xp.DriverError), failing("clEnqueueReadBuffer", -59):
        spoilt.get()
    with pytest.raises(ValueError, match="negative integer powers"):
        spoilt.get()
    same(x, [2, 3])


def test_devices_are_not_mixed_in_secret():
    here, other = xp.ones(2), twin()
    there = here.to_device(other)
    with pytest.raises(ValueError, match="to_device"):
        here + there
    assert (there * 2).device is other
    same(here + there.to_device(here.device), [2.0, 2.0])


def test_numpys_ufuncs_stay_on_the_device():
    x = xp.arange(3.0)
    with Counted() as spent:
        y = np.ones(3) + np.sqrt(x * x) * np.float64(2)
    assert (spent.bytes_downloaded, spent.host_fallbacks) == (0, 0)
    same(y, [1.0, 3.0, 5.0])


def test_the_fallback_is_counted_and_follows_its_setting(monkeypatch):
    x = xp.asarray([1.0, 8.0])
    with pytest.raises(xp.FallbackError, match="apply_over_axes"):
        np.apply_over_axes(np.sum, x, 0)
    monkeypatch.setenv("CLARION_FALLBACK", "warn")
    with Counted() as spent:
        with pytest.warns(xp.FallbackWarning, match="apply_over_axes"):
            same(np.apply_over_axes(np.sum, x, 0), [9.0])
        np.apply_over_axes(np.sum, x, 0)
        monkeypatch.setenv("CLARION_FALLBACK", "silent")
        np.hypot.at(x, [0], 8**0.5)
    assert spent.host_fallbacks == 3
    np.testing.assert_allclose(x.get(), [3.0, 8.0])
