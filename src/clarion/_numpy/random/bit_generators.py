"""How a draw on the device takes its key and its counters from a bit generator's state."""

from __future__ import annotations

import hashlib
from typing import Any, NamedTuple, Self

import numpy as np

_WORD = 1 << 64
_NUMPYS_STATE: Any = vars(np.random.Philox)["state"]


class Counters(NamedTuple):
    """The start of a run of 64-bit counters. If the run wraps to zero, ``next_key`` takes over."""

    first: int
    key: np.uint64
    next_key: np.uint64 | None = None


class Philox(np.random.Philox):
    """The bit generator of a seed. A draw on the device advances it by one for each element.

    The device's counter and key are the first words of this one's. The other words are hashed
    into that key once they differ from what the seed made them. To tell, the state has one more
    entry than NumPy's: ``seeded_key``, the second word of the key as it was seeded.
    """

    _seeded_key = 0

    @classmethod
    def seeded_by(cls, source: np.random.BitGenerator) -> Self:
        """``source`` must be new, so that its seed sequence says all about it."""
        bits = cls(source.seed_seq)  # type: ignore[arg-type]
        state = bits.state
        state["state"]["key"][0] = source.random_raw()
        bits.state = state | {"seeded_key": state["state"]["key"][1]}
        return bits

    @property
    def state(self) -> Any:
        return _NUMPYS_STATE.__get__(self) | {"seeded_key": self._seeded_key}

    @state.setter
    def state(self, state: Any) -> None:
        _NUMPYS_STATE.__set__(self, state)
        # A stored state may lack the entry. Its key came from a seed if both words are large:
        # a key that is chosen by hand has a small word that numbers the stream.
        key = state["state"]["key"]
        self._seeded_key = int(state.get("seeded_key", key[1] if min(key) >= 1 << 32 else 0))

    def reserve(self, count: int) -> Counters:
        # NumPy's methods hold this lock while they draw.
        with self.lock:
            state = _NUMPYS_STATE.__get__(self)
            counter, key = state["state"]["counter"], state["state"]["key"]
            first, *upper = counter.tolist()
            high = next_high = upper[0] | upper[1] << 64 | upper[2] << 128
            if first + count >= _WORD:
                next_high = (high + 1) % _WORD**3
                counter[1:] = [(next_high >> shift) % _WORD for shift in (0, 64, 128)]
            counter[0] = (first + count) % _WORD
            _NUMPYS_STATE.__set__(self, state)
        next_key = self._device_key(key, next_high) if first + count > _WORD else None
        return Counters(first, self._device_key(key, high), next_key)

    def _device_key(self, key: Any, upper_counter: int) -> np.uint64:
        if not upper_counter and key[1] == self._seeded_key:
            return np.uint64(key[0])
        words = key.astype("<u8").tobytes() + upper_counter.to_bytes(24, "little")
        return np.uint64(int.from_bytes(hashlib.blake2b(words, digest_size=8).digest(), "little"))


def reserve(bits: np.random.BitGenerator, count: int) -> Counters:
    """Counters that no other draw has. Any bit generator but ours gives each draw a new key."""
    if isinstance(bits, Philox):
        return bits.reserve(count)
    # Not `random_raw`, which has only 32 bits for MT19937.
    return Counters(0, np.random.Generator(bits).integers(_WORD, dtype=np.uint64))


def children(bits: Any, count: int, given_state: Any) -> list[np.random.BitGenerator]:
    """New bit generators for ``spawn``. ``given_state`` is how the program handed ``bits`` over.

    If that state was set or jumped to, the seed sequence says nothing about it, and is often
    fresh entropy. The children are then seeded from the state, so that they repeat.
    """
    spawned = bits.spawn(count)
    if given_state is not None:
        twin = type(bits)(bits.seed_seq)
        as_seeded, twin.state = twin.random_raw(4).tolist(), given_state
        if (entropy := twin.random_raw(4).tolist()) != as_seeded:
            keys = [each.seed_seq.spawn_key for each in spawned]
            spawned = [type(bits)(np.random.SeedSequence(entropy, spawn_key=key)) for key in keys]
    return [Philox.seeded_by(each) if isinstance(each, Philox) else each for each in spawned]
