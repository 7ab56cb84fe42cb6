"""Two real devices in one process: a GPU and a CPU, or two CPU drivers."""

import numpy as np
import pytest
from support import MIB, same, twin, whole_numbers

import clarion as xp

pytestmark = pytest.mark.any_schedule


@pytest.fixture(params=["real", "masked"])
def pair(request):
    first = xp.get_device()
    others = [device for device in xp.devices() if device.platform != first.platform]
    if request.param == "masked":
        return twin(), twin()
    if not others:
        pytest.skip("this machine has one OpenCL platform")
    with others[0]:
        second = twin()
    return twin(), second


def test_arrays_stay_on_their_device_until_they_are_moved(pair):
    (first, second), host = pair, whole_numbers((5, 7))
    a = xp.asarray(host, device=first)
    with second:
        b, stays = xp.asarray(host), a * 2
    stream = xp.Stream(device=second)
    moved = stays.T.to_device(second, stream=stream)
    assert [x.device for x in (b, stays, moved, xp.ones_like(b))] == [second, first, second, second]
    assert a.to_device(first) is a
    same(xp.asarray(moved.T + b, device=first) - a, host * 2)


def test_mixing_devices_is_an_error_that_names_both(pair):
    a, b = (xp.asarray(np.ones((40, 40), "float32"), device=device) for device in pair)
    chosen, mask = (xp.asarray(x, device=pair[1]) for x in ([0, 1], [True] * 40))
    attempts = [
        lambda: a + b,
        lambda: xp.add(a, a, out=b),
        lambda: xp.where(a > 0, b, 0),
        lambda: xp.concat([a, b]),
        lambda: a @ b,
        lambda: a[chosen],
        lambda: a[mask],
        lambda: a.__setitem__(..., b),
        lambda: a.__setitem__([0, 1], b[:2]),
        lambda: xp.searchsorted(a[0], b[0]),
        lambda: xp.linalg.solve(a, b),
        lambda: xp.Event(xp.Stream(device=pair[0])).seconds_since(
            xp.Stream(device=pair[1]).record()
        ),
    ]
    for attempt in attempts:
        with pytest.raises(ValueError, match=r"cannot be (mixed|used)") as raised:
            attempt()
        assert all(repr(device) in str(raised.value) for device in pair)
    same(a, np.ones((40, 40), "float32"))


def test_each_device_has_its_own_pool_and_budget(pair):
    small, large = pair
    xp.memory.set_limit(2 * MIB, device=small)
    hosts = [np.full(MIB, k, "uint8") for k in range(4)]
    arrays = [xp.asarray(host, device=device) for device in pair for host in hosts]
    stats = [xp.memory.stats(device=device) for device in (small, large)]
    assert [(x.in_use, x.spilled) for x in stats] == [(2 * MIB, 2 * MIB), (4 * MIB, 0)]
    for array, host in zip(arrays, hosts * 2):
        same(array, host)
