"""Talking to the shim of one process: reading its log, and making calls in it."""

from __future__ import annotations

import socket
import struct
from collections import deque
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, TypeAlias

from clarion._runtime.driver.calls import failure
from clarion._sanitizer.layer.calls import RULES, SLOTS, Call, calls_in

# These match protocol.h.
_LISTEN, _PROCEED, _RETURN = range(3)
_INPUT, _OUTPUT, _OUTPUT_WORD = 1, 2, 3
_SCRIPT = struct.Struct("=11Q")
_NAMES = {slot: name for name, slot in SLOTS.items()}


class Disconnected(BaseException):
    """The process has ended. It is not an ``Exception``, so error handlers let it through."""


class Room(NamedTuple):
    """Space in a script's outputs, for a call to fill. As an operand, it stands for its address."""

    offset: int
    nbytes: int


class Word(NamedTuple):
    """An operand whose value is the word that an earlier step has left in a room."""

    room: Room


Operand: TypeAlias = int | bytes | Room | Word
"""An argument of a script's call. Bytes are passed by address."""


class Recipe(NamedTuple):
    """Lets the shim repeat a launch by itself. ``repeats.h`` says how."""

    twin: int = 0
    number: int = 0
    scalars: int = 0
    """A mask of the scalar arguments, which may differ between repeats."""
    steps: int = 0
    """How many words of the script's steps prepare the twin."""


class Script:
    """Calls for the shim to make, in one exchange."""

    def __init__(self) -> None:
        self.steps: list[int] = []
        self.inputs = bytearray()
        self.outputs = 0
        self.reply, self.recipe = b"", Recipe()

    def room(self, nbytes: int = 8) -> Room:
        # The first word of the outputs reports a failure.
        room = Room(self.outputs or 8, nbytes)
        self.outputs = room.offset + nbytes + -nbytes % 8
        return room

    def call(self, name: str, *operands: Operand) -> None:
        """Add a call that returns an error code. If that is not zero, the script raises."""
        self.outputs = self.outputs or 8
        self._add(SLOTS[name] | 1 << 24, 0, operands)

    def evaluate(self, name: str, *operands: Operand) -> Room:
        """Add a call, and return the room that its result is stored in."""
        self._add(SLOTS[name], (result := self.room()).offset, operands)
        return result

    def _add(self, head: int, place: int, operands: tuple[Operand, ...]) -> None:
        steps, shift = self.steps, 32
        steps += (head | len(operands) << 16, place)
        first = len(steps) - 2
        for each in operands:
            if isinstance(each, int):
                steps.append(each)
            elif isinstance(each, bytes):
                steps[first] |= _INPUT << shift
                steps.append(len(self.inputs))
                self.inputs += each + bytes(8 - len(each) % 8)
            else:
                is_room = isinstance(each, Room)
                steps[first] |= (_OUTPUT if is_room else _OUTPUT_WORD) << shift
                steps.append((each if isinstance(each, Room) else each.room).offset)
            shift += 2

    def content(self, room: Room) -> bytes:
        return self.reply[room.offset : room.offset + room.nbytes]

    def word(self, room: Room) -> int:
        return number_in(self.content(room))


def number_in(content: bytes, signed: bool = False) -> int:
    return int.from_bytes(content, "little", signed=signed)


def words(*values: int) -> bytes:
    return struct.pack(f"={len(values)}Q", *values)


class Owned:
    """A reference to an OpenCL object, which the next script releases once this is dropped."""

    __slots__ = ("_connection", "_release", "value")

    def __init__(self, connection: Connection, release: str, value: int) -> None:
        self._connection, self._release, self.value = connection, release, value

    def __del__(self) -> None:
        self._connection.releases.append((self._release, self.value))


class Connection:
    """The socket to one shim. Scripts can run only while the shim is waiting for an answer."""

    def __init__(self, peer: socket.socket, reader: BinaryIO) -> None:
        self._socket, self._reader = peer, reader
        self.releases: deque[tuple[str, int]] = deque()
        self.is_awaited = False

    def calls(self) -> Iterator[Call]:
        self._send(RULES)
        while True:
            calls = list(calls_in(self._receive(number_in(self._receive(8)))))
            # The shim waits from now on, so the handlers of the earlier calls may run scripts too.
            self.is_awaited = calls[-1].is_asked
            yield from calls

    def run(self, script: Script) -> Script:
        return self._exchange(script, _LISTEN, 0, False)

    def answer(
        self, has_unread: bool, result: int | None = None, script: Script | None = None
    ) -> None:
        """Run a last script and let the program go on, unless the script raises.

        With a ``result``, the program's own call is skipped and returns that.
        """
        then = _PROCEED if result is None else _RETURN
        self._exchange(script or Script(), then, (result or 0) % (1 << 64), has_unread)
        self.is_awaited = False

    def _exchange(self, script: Script, then: int, result: int, has_unread: bool) -> Script:
        assert self.is_awaited
        steps: list[int] = []
        while self.releases:
            name, value = self.releases.popleft()
            steps += (SLOTS[name] | 1 << 16, 0, value)
        first = len(steps)
        steps += script.steps
        sizes = (8 * len(steps), len(script.inputs), script.outputs)
        *recipe, kept = script.recipe
        header = _SCRIPT.pack(
            *sizes, then, result, has_unread, *recipe, 8 * first, 8 * (first + kept)
        )
        self._send(header + words(*steps) + script.inputs)
        if script.outputs:
            script.reply = self._receive(script.outputs)
            code, slot = struct.unpack_from("=iI", script.reply)
            if code:
                raise failure(_NAMES[slot], code)
        return script

    def _send(self, content: bytes) -> None:
        try:
            self._socket.sendall(content)
        except OSError:
            raise Disconnected from None

    def _receive(self, nbytes: int) -> bytes:
        try:
            content = self._reader.read(nbytes)
        except OSError:
            raise Disconnected from None
        if len(content) < nbytes:
            raise Disconnected
        return content

    # Common scripts

    def call(self, name: str, *operands: Operand) -> None:
        (script := Script()).call(name, *operands)
        self.run(script)

    def create(
        self, name: str, release: str, *operands: Operand, script: Script | None = None
    ) -> Owned:
        """Make a call that creates an object, and whose last parameter receives the error code."""
        script = script or Script()
        code = script.room(4)
        result = script.evaluate(name, *operands, code)
        if error := number_in(self.run(script).content(code), signed=True):
            raise failure(name, error)
        return Owned(self, release, script.word(result))

    def info(self, name: str, *operands: int) -> bytes:
        """Return the bytes that a ``clGet...Info`` function gives."""
        script = Script()
        script.call(name, *operands, 0, 0, size := script.room())
        nbytes, script = self.run(script).word(size), Script()
        script.call(name, *operands, nbytes, answer := script.room(nbytes), 0)
        return self.run(script).content(answer)

    def number(self, name: str, *operands: int) -> int:
        script = Script()
        script.call(name, *operands, 8, answer := script.room(), 0)
        return self.run(script).word(answer)

    def text(self, name: str, *operands: int) -> str:
        return self.info(name, *operands).rstrip(b"\0").decode(errors="replace")

    def peek(self, address: int, nbytes: int | None = None) -> bytes:
        """Read the program's memory: ``nbytes`` of it, or by default a C string."""
        if not address:
            return b""
        if nbytes is None:
            length = (script := Script()).evaluate("length", address)
            nbytes = self.run(script).word(length)
        script = Script()
        script.evaluate("copy", content := script.room(nbytes), address, nbytes)
        return self.run(script).content(content)
