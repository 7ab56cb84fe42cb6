"""The raw words of MT19937. On a GPU, groups jump ahead and each make a part of the sequence.

A step of the generator is a linear map on bits, and a root of its characteristic polynomial. So
``n`` steps are ``x ** n`` modulo that polynomial, which is a sum of fewer than 19,937 steps. Here a
polynomial over bits is an integer, whose k-th bit is the coefficient of ``x ** k``.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._compiler.primitives.kernels import STREAMS
from clarion._core.dtypes import UINT32
from clarion._numpy.creation import asarray, empty
from clarion._numpy.ndarray import Array
from clarion._runtime.primitives import Routine, target_for, within_group_limits

BLOCK = 624
"""The words of a state."""

_twist = Routine(STREAMS, "twist", "starts", "words", "span last")
_jump = Routine(STREAMS, "jump", "words chosen", "out", "states span")
_DEGREE, _MIDDLE, _TWIST = 19937, 397, 0x9908B0DF
# A jump reads so many blocks after its state.
_NEAR_BLOCKS = _DEGREE // BLOCK + 2
# A group makes so many blocks, in about the time that one round of jumps takes.
_SPAN = 1024


@within_group_limits
def blocks_from(key: NDArray[Any], count: int) -> Array:
    """A state, and so many blocks after it."""
    words = empty((count + 1) * BLOCK, UINT32)
    span = _SPAN if words._storage.runtime.target.schedule == "gpu" else count
    starts, known = empty((-(-count // span), BLOCK), UINT32), 1
    words[:BLOCK] = starts[0] = asarray(key)
    # Each round doubles the starts that are known.
    while known < len(starts):
        jumping = min(known, len(starts) - known)
        near = empty((jumping * _NEAR_BLOCKS + 1) * BLOCK, UINT32)
        _run(starts[:jumping], near, _NEAR_BLOCKS)
        # The first word in `near` is already a block ahead.
        chosen = asarray(_jump_by((known * span - 1) * BLOCK))
        arrays = near, chosen, starts[known : known + jumping]
        _jump(jumping * BLOCK, arrays, (jumping, _NEAR_BLOCKS))
        known += jumping
    _run(starts, words, span)
    return words


def _run(starts: Array, words: Array, span: int) -> None:
    group, last = target_for(STREAMS, words).group_size, words.size // BLOCK - 1
    _twist(len(starts) * group, (starts, words), (span, last), group=group)


@cache
def _jump_by(steps: int) -> NDArray[np.uint32]:
    """The bits of ``x ** steps``, modulo the characteristic polynomial."""
    power = 1
    for bit in f"{steps:b}":
        # Over bits, a square has the same coefficients at twice the powers.
        power = _reduced(int(f"{power:b}", 4) << int(bit))
    return np.frombuffer(power.to_bytes(4 * BLOCK, "little"), "<u4")


def _reduced(polynomial: int) -> int:
    while high := polynomial >> _DEGREE:
        for power in _characteristic_powers():
            polynomial ^= high << power
    return polynomial


@cache
def _characteristic_powers() -> list[int]:
    """The polynomial has few terms. It follows from the recurrence, one bit of a word at a time."""
    polynomial = 1
    for bit in range(32):
        lag = int(bit < 31)
        polynomial = polynomial << BLOCK - lag ^ polynomial << _MIDDLE - lag ^ _TWIST >> bit & 1
    return [power for power, digit in enumerate(f"{polynomial:b}"[::-1]) if digit == "1"]
