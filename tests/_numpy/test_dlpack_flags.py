"""The flags by which DLPack says that a tensor is a copy, or must not be written."""

import ctypes

import numpy as np
import pytest
from support import same

import clarion as xp

pytestmark = pytest.mark.any_schedule

READ_ONLY, IS_COPIED = 1, 2
CPU = (1, 0)


class Header(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
    )


def flags_of(array, **options):
    capsule = array.__dlpack__(max_version=(1, 0), **options)
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return Header.from_address(address).flags


class Producer:
    """Another library's array, which exports with these options whatever it is asked."""

    def __init__(self, array, **options):
        self.__dlpack_device__ = array.__dlpack_device__
        self.__dlpack__ = lambda **asked: array.__dlpack__(**asked | options)


ARRAYS = {
    "plain": lambda m: m.arange(6),
    "a view": lambda m: m.arange(6)[1::2],
    "empty": lambda m: m.arange(0),
    "read-only": lambda m: m.broadcast_to(m.arange(3), (2, 3)),
    "read-only and empty": lambda m: m.broadcast_to(m.arange(3), (0, 3)),
}


@pytest.mark.parametrize("copy", [None, False, True])
@pytest.mark.parametrize("name", ARRAYS)
def test_flags_are_numpys(name, copy):
    assert flags_of(ARRAYS[name](xp), copy=copy) == flags_of(ARRAYS[name](np), copy=copy)


@pytest.mark.parametrize("name", ARRAYS)
def test_what_reaches_the_cpu_is_a_writeable_copy(name):
    for copy in (None, True):
        assert flags_of(ARRAYS[name](xp), dl_device=CPU, copy=copy) == IS_COPIED


def test_a_copy_that_was_not_asked_for_is_flagged():
    borrowed, scalar = xp.from_dlpack(np.arange(3), copy=False), xp.arange(3).sum()
    assert flags_of(borrowed) == flags_of(scalar) == IS_COPIED
    assert flags_of(scalar, copy=False) == READ_ONLY
    same(xp.from_dlpack(Producer(scalar, copy=False)), 3)
    with pytest.raises(BufferError, match="without a copy"):
        flags_of(borrowed, copy=False)


@pytest.mark.parametrize("module", [np, xp])
def test_a_producers_copy_is_refused_where_writes_must_reach_it(module):
    producer = Producer(module.arange(3), copy=True)
    same(xp.from_dlpack(producer), np.arange(3))
    with pytest.raises(BufferError, match="only give a copy"):
        xp.from_dlpack(producer, copy=False)


@pytest.mark.parametrize("module", [np, xp])
def test_read_only_memory_stays_read_only(module):
    producer = Producer(module.broadcast_to(module.arange(3), (1, 3)))
    with pytest.raises(ValueError, match="read-only"):
        xp.from_dlpack(producer, copy=False)[0, 0] = 7
    copy = xp.from_dlpack(producer, copy=True)
    copy[0, 0] = 7
    same(copy, [[7, 1, 2]])
    same(xp.from_dlpack(producer), [[0, 1, 2]])


def test_a_consumer_that_knows_no_flags_gets_no_read_only_memory():
    with pytest.raises(BufferError):
        ARRAYS["read-only"](xp).__dlpack__()
