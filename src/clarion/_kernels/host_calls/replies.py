"""Carrying out the calls that a launch posts. ``header.cl`` has the layout of a port."""

import operator
import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from clarion._core.errors import KernelAssertionError
from clarion._kernels.host_calls.rewriting import CONVERSION, Site

STATE, TICKET, SITE, TAGS, ITEM, VALUES, PORT_WORDS = 0, 1, 2, 3, 4, 8, 16
_SIGNED, _UNSIGNED, _FLOAT, _DOUBLE = range(1, 5)
_WORD = (1 << 64) - 1
_DECODERS: dict[int, Callable[[int], float]] = {
    _SIGNED: lambda bits: bits - (bits >> 63 << 64),
    _UNSIGNED: int,
    _FLOAT: lambda bits: struct.unpack("f", struct.pack("I", bits))[0],
    _DOUBLE: lambda bits: struct.unpack("d", struct.pack("Q", bits))[0],
}
_BITS_OF_LENGTH = {"hh": 8, "h": 16, "l": 64, "ll": 64, "z": 64}


class Replies:
    def __init__(self, sites: Sequence[Site], handlers: Mapping[str, Callable[..., Any]]) -> None:
        self._sites, self._handlers = sites, handlers
        # For each assertion that failed, its first work-item and its count.
        self._failures: dict[Site, tuple[tuple[int, ...], int]] = {}

    def reply(self, port: Sequence[int]) -> int:
        site, tags = self._sites[port[SITE]], port[TAGS]
        arguments: list[Any] = []
        number = 0
        for string in site.arguments:
            if string is None:
                arguments.append(_DECODERS[tags >> 8 + 4 * number & 15](port[VALUES + number]))
                number += 1
            else:
                arguments.append(string)
        item = tuple(port[ITEM : ITEM + 3])
        try:
            if site.function == "clarion_assert":
                first, count = self._failures.get(site, (item, 0))
                self._failures[site] = (first, count + 1)
            elif site.function == "clarion_printf":
                sys.stdout.write(_formatted(site.text, arguments))
            else:
                return _encoded(self._handlers[site.text](*arguments), tags & 15, tags >> 4 & 15)
        except BaseException as error:
            error.add_note(f"It was called by work-item {item}, at {site.location}")
            raise
        return 0

    def raise_failed_assertions(self) -> None:
        lines = [
            f"{site.location}: the assertion `{site.text}` failed in work-item {item}"
            + f", the first of {count:,} times" * (count > 1)
            for site, (item, count) in self._failures.items()
        ]
        if lines:
            raise KernelAssertionError("\n".join(lines))


def _encoded(answer: Any, tag: int, size: int) -> int:
    if not tag:
        return 0
    try:
        if tag in (_FLOAT, _DOUBLE):
            return int.from_bytes(struct.pack("<f" if tag == _FLOAT else "<d", answer), "little")
        number = int(answer) if getattr(answer, "dtype", None) == "bool" else operator.index(answer)
    except (TypeError, struct.error):
        wanted = "a real number" if tag in (_FLOAT, _DOUBLE) else "an integer"
        raise TypeError(f"the kernel expects {wanted}, and the handler gave {answer!r}") from None
    lowest = -(1 << 8 * size - 1) if tag == _SIGNED else 0
    if not lowest <= number < lowest + (1 << 8 * size):
        raise OverflowError(f"the handler gave {number}, which the kernel's type cannot hold")
    return number & _WORD


def _formatted(format: str, arguments: list[Any]) -> str:
    remaining = iter(arguments)

    def converted(match: Any) -> str:
        start, length, letter = match.groups()
        if letter == "%":
            return "%"
        value = next(remaining)
        if letter in "uoxX" and isinstance(value, int) and value < 0:
            value &= (1 << _BITS_OF_LENGTH.get(length, 32)) - 1
        return str(f"{start}{letter}" % value)

    return CONVERSION.sub(converted, format)
