"""Device memory, and the ways of getting it.

Whatever the mechanism, the result is a ``cl_mem``: one that wraps SVM or USM uses that memory as
its own. So launches and copies have one form.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from clarion._native import core
from clarion._runtime.driver import usm
from clarion._runtime.driver.calls import call

if TYPE_CHECKING:
    import pyopencl as cl

    from clarion._runtime.driver.capabilities import Capabilities

Bytes: TypeAlias = NDArray[np.uint8]
Kind: TypeAlias = Literal["device", "host", "shared"]
Mechanism: TypeAlias = Literal[
    "buffer", "host buffer", "coarse SVM", "fine SVM", "host USM", "shared USM", "caller's"
]

_KINDS = ("device", "host", "shared")
_ALIGNMENT = 128


@dataclass
class OpenMap:
    """A map of a whole buffer, which its users share."""

    memory: Bytes
    users: int = 0


class EventQueue(Protocol):
    """The queue that a buffer's event came from."""

    def flush(self) -> None: ...

    def is_over(self, event: cl.Event) -> bool: ...

    def wait(self, event: cl.Event, what: str = "") -> None: ...


class Buffer(core.Buffer):
    """Device memory, however it was obtained."""

    __slots__ = ("coherent", "in_place", "open_map")

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        # The memory itself, where the host may use it without a map.
        self.coherent: Bytes | None = None
        # Where a CPU's driver was seen to keep it.
        self.in_place: Bytes | None = None
        self.open_map: OpenMap | None = None

    def create(
        self, context: cl.Context, mechanism: Mechanism = "buffer", svm_flags: int = 0
    ) -> None:
        import pyopencl as cl

        flags, memory = int(cl.mem_flags.READ_WRITE), None
        if mechanism == "host buffer":
            flags |= cl.mem_flags.ALLOC_HOST_PTR
        elif mechanism != "buffer":
            flags |= cl.mem_flags.USE_HOST_PTR
            memory = _shared_memory(context, mechanism, self.nbytes, svm_flags)
            self.coherent = None if mechanism == "coarse SVM" else memory
        self.handle = call("clCreateBuffer", cl.Buffer, context, flags, self.nbytes, memory)

    def take_from(self, other: Buffer) -> None:
        """Become the owner of another's memory. The handle comes last: it says that all is set."""
        handle = other.handle
        self.coherent, self.write, self.reads = other.coherent, other.write, other.reads
        self.in_place = other.in_place
        other.handle = other.coherent = other.in_place = other.write = None
        other.reads = {}
        self.handle = handle

    def commands(self) -> list[tuple[EventQueue, cl.Event]]:
        write = self.write
        return [*self.reads.copy().items(), *([write] if write else [])]

    def is_busy(self) -> bool:
        return not all(queue.is_over(event) for queue, event in self.commands())

    def would_hold_up(self, writer: EventQueue) -> bool:
        return any(x is not writer and not x.is_over(event) for x, event in self.commands())

    def wait(self) -> None:
        for queue, event in self.commands():
            queue.wait(event)

    def wait_until_written(self) -> None:
        if write := self.write:
            write[0].wait(write[1])


def as_kind(kind: Kind) -> Kind:
    if kind not in _KINDS:
        raise ValueError(f"kind must be 'device', 'host' or 'shared', not {kind!r}")
    return kind


def mechanism_for(kind: Kind, capabilities: Capabilities) -> Mechanism:
    if kind == "device":
        return "buffer"
    if capabilities.usm:
        return "host USM" if kind == "host" else "shared USM"
    if capabilities.svm == "fine":
        return "fine SVM"
    return "coarse SVM" if kind == "shared" and capabilities.svm else "host buffer"


class Span:
    """Bytes at an address, for NumPy to view. Each view keeps ``owner`` alive."""

    def __init__(self, address: int, nbytes: int, owner: object, writeable: bool = True) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "shape": (nbytes,),
            "typestr": "|u1",
            "data": (address, not writeable),
        }


def _shared_memory(context: cl.Context, mechanism: Mechanism, nbytes: int, flags: int) -> Bytes:
    import pyopencl as cl

    if mechanism.endswith("USM"):
        block = usm.Allocation(context, nbytes, _ALIGNMENT, is_shared=mechanism == "shared USM")
        return np.asarray(Span(block.address, nbytes, block))
    flags |= cl.svm_mem_flags.READ_WRITE
    if mechanism == "fine SVM":
        flags |= cl.svm_mem_flags.SVM_FINE_GRAIN_BUFFER
    svm = call("clSVMAlloc", cl.SVMAllocation, context, nbytes, _ALIGNMENT, flags)
    return np.asarray(Span(svm.svm_ptr, nbytes, svm))
