"""Turning the table in ``calls.txt`` into rules for the shim, and into readers of its log."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from importlib import resources
from typing import Any

# These match protocol.h.
_MODES = ("-", "note", "ask", "unread")
_TRAITS = {"-": 0, "stack": 1, "object": 2, "launch": 4}
_CALLBACK = 8
_ALL_SLOTS, _RULE_BYTES, _NO_COUNT = 157, 29, 255
_PARAMETER = re.compile(r"(\w+)(:32)?(?:([\[{])(\w+)[\]}])?")
_HEADER, _WORD = struct.Struct("=HBBIQ"), struct.Struct("=Q")
# The shim copies nothing for a larger count. It is the program's mistake, which the driver refuses.
_LOG2_MOST, _LOG2_MOST_RANK = 20, 2


class Call:
    """One record of the log. The call's parameters are its attributes.

    For a pointer whose data the shim copied, ``NAME`` is the copy and ``NAME_at`` is the pointer.
    The copy is empty if the pointer was null.
    """

    function: str
    is_after: bool
    is_asked: bool
    """Whether the program is waiting for an answer. If not, the objects named may be gone."""
    result: int
    frames: bytes

    # Defaults for the commands that lack these parameters.
    blocking: int = 0
    waits: tuple[int, ...] = ()

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{self.function} has no parameter {name}")


class _Signature:
    def __init__(self, name: str, before: str, after: str, traits: str, *parameters: str) -> None:
        text = " ".join(parameters).replace("...", "count:32 waits[count] event[1]")
        found = _PARAMETER.findall(text)
        names = [each[0] for each in found]
        self._function = name
        self._names = [f"{name}_at" if bracket else name for name, _, bracket, _ in found]
        # For a 32-bit parameter, the caller does not set the upper half of the word.
        self._arguments = struct.Struct("=" + "".join("I4x" if x[1] else "Q" for x in found))
        self._captures = [(name, bracket == "[") for name, _, bracket, _ in found if bracket]
        rule = [*map(_MODES.index, (before, after)), sum(_TRAITS[x] for x in traits.split(","))]
        rule[-1] += _CALLBACK * names.index("callback") if "callback" in names else 0
        rule += [len(found), len(self._captures)]
        for position, (_, _, bracket, count) in enumerate(found):
            size, most = (
                8 if bracket == "[" else 1,
                _LOG2_MOST_RANK if count == "rank" else _LOG2_MOST,
            )
            if count.isdecimal():
                rule += [position, _NO_COUNT, size * int(count), most]
            elif count:
                rule += [position, names.index(count), size, most]
        self.rule = bytes(rule).ljust(_RULE_BYTES, b"\0")

    def read(self, log: bytes, position: int, depth: int) -> tuple[Call, int]:
        call = Call()
        fields = call.__dict__
        fields.update(zip(self._names, self._arguments.unpack_from(log, position)))
        position += self._arguments.size + 8 * depth
        call.function, call.frames = self._function, log[position - 8 * depth : position]
        for name, are_words in self._captures:
            (length,), start = _WORD.unpack_from(log, position), position + 8
            content = log[start : start + length]
            fields[name] = tuple(memoryview(content).cast("Q")) if are_words else content
            position = start + length + -length % 8
        return call, position


def _rows() -> list[list[str]]:
    lines = resources.files(__package__).joinpath("calls.txt").read_text().splitlines()
    return [line.split() for line in lines if line and not line.startswith("#")]


SLOTS = {name: int(slot) for slot, name, *_ in _rows()}
_SIGNATURES = {int(slot): _Signature(*rest) for slot, *rest in _rows()}
RULES = b"".join(
    _SIGNATURES[slot].rule if slot in _SIGNATURES else bytes(_RULE_BYTES)
    for slot in range(_ALL_SLOTS)
)


def calls_in(log: bytes) -> Iterator[Call]:
    position = 0
    while position < len(log):
        slot, is_after, is_asked, depth, result = _HEADER.unpack_from(log, position)
        call, position = _SIGNATURES[slot].read(log, position + _HEADER.size, depth)
        call.is_after, call.is_asked, call.result = is_after, is_asked, result
        yield call
