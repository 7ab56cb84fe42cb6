"""Whether arrays share memory, when one has borrowed it from the host."""

import numpy as np

import clarion as xp


def test_an_array_shares_the_memory_that_it_borrowed():
    host = np.arange(8.0)
    borrowed, again = xp.asarray(host, copy=False), xp.asarray(host[4:], copy=False)
    assert xp.shares_memory(borrowed, host)
    assert xp.shares_memory(again, borrowed[::-1])
    assert not xp.shares_memory(again, borrowed[:4])
    assert not xp.shares_memory(host[1::2], borrowed[::2])
    assert xp.may_share_memory(host[1::2], borrowed[::2])
    assert not xp.may_share_memory(xp.asarray(host), host)
    assert not xp.may_share_memory(borrowed.copy(), host)
