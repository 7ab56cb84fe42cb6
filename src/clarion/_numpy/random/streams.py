"""The words that NumPy's MT19937 and PCG64 would give next, made on the device.

A draw looks ahead at more words than it may need, and then moves the bit generator past those
that it used. So the state is NumPy's own, and draws on the host and the device can alternate.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from clarion._compiler.primitives.kernels import STREAMS
from clarion._core.dtypes import FLOAT64, UINT32, UINT64
from clarion._core.errors import Unsupported
from clarion._numpy.creation import empty
from clarion._numpy.ndarray import Array
from clarion._numpy.random import mersenne
from clarion._numpy.random.mersenne import BLOCK
from clarion._runtime.primitives import Routine, within_group_limits

_permute = Routine(
    STREAMS, "permute", "", "words", "count items state_low state_high step_low step_high"
)
_WORDS_PER_ITEM = 64


class Stream(ABC):
    """Whoever uses one holds its ``lock``. A word has 32 or 64 bits."""

    double: str
    """In C, how a ``word`` of 64 bits becomes a number from 0 up to 1."""

    def __init__(self, bits: Any) -> None:
        self._bits, self.lock = bits, bits.lock

    @abstractmethod
    def words(self, count: int, width: int) -> Array:
        """The next so many, which stay in the stream."""

    @abstractmethod
    def skip(self, count: int, width: int) -> None:
        """Move past some of the words that were last looked at."""

    @abstractmethod
    def as_doubles(self, words: Array) -> Array:
        """As ``double`` says."""


class _MersenneTwister(Stream):
    double = "((word >> 37 << 26) + ((uint)word >> 6)) * 0x1p-53"

    def words(self, count: int, width: int) -> Array:
        state = self._bits.state["state"]
        stop = state["pos"] + count * width // 32
        self._raw = mersenne.blocks_from(state["key"], max((stop - 1) // BLOCK, 1))
        raw = self._raw[state["pos"] : stop]
        if width == 32:
            return _tempered(raw)
        return _tempered(raw[::2]).astype(UINT64) << 32 | _tempered(raw[1::2])

    def skip(self, count: int, width: int) -> None:
        state = self._bits.state
        block, last = divmod(state["state"]["pos"] + count * width // 32 - 1, BLOCK)
        key = self._raw[block * BLOCK :][:BLOCK].get() if block else state["state"]["key"]
        self._bits.state = state | {"state": {"key": key, "pos": last + 1}}

    def as_doubles(self, words: Array) -> Array:
        return (words >> 37 << 26 | (words & 0xFFFFFFFF) >> 6).astype(FLOAT64) * 2.0**-53


def _tempered(word: Array) -> Array:
    word = word ^ word >> 11
    word = word ^ word << 7 & 0x9D2C5680
    word = word ^ word << 15 & 0xEFC60000
    return word ^ word >> 18


class _PermutedCongruential(Stream):
    """A narrow word is half of a wide one. The state keeps the other half until it is used."""

    double = "(word >> 11) * 0x1p-53"

    @within_group_limits
    def words(self, count: int, width: int) -> Array:
        state = self._bits.state
        wide = empty(1 + -(-count * width // 64), UINT64)
        items = 1 << (wide.size // _WORDS_PER_ITEM).bit_length()
        numbers = b"".join(state["state"][x].to_bytes(16, "little") for x in ("state", "inc"))
        _permute(
            items, (wide[1:],), (wide.size - 1, items, *np.frombuffer(numbers, "<i8").tolist())
        )
        if width == 64:
            return wide[1:]
        wide[0] = np.uint64(state["uinteger"] << 32)
        return wide.view(UINT32)[2 - state["has_uint32"] :][:count]

    def skip(self, count: int, width: int) -> None:
        state = self._bits.state
        if width == 32:
            count, state["has_uint32"] = count - state["has_uint32"], 0
        if count:
            # On a copy, since `random_raw` takes the lock.
            (twin := np.random.PCG64(0)).state = state
            last = twin.advance((count * width - 1) // 64).random_raw()
            state["state"] = twin.state["state"]
            if width == 32:
                state |= {"has_uint32": count % 2, "uinteger": last >> 32}
        self._bits.state = state

    def as_doubles(self, words: Array) -> Array:
        return (words >> 11).astype(FLOAT64) * 2.0**-53


STREAM_TYPES: dict[type, type[Stream]] = {
    np.random.MT19937: _MersenneTwister,
    np.random.PCG64: _PermutedCongruential,
}


def stream_of(bits: Any) -> Stream:
    if type(bits) not in STREAM_TYPES:
        raise Unsupported(f"the device has no {type(bits).__name__}")
    return STREAM_TYPES[type(bits)](bits)
