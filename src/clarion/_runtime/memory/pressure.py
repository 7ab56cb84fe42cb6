"""Keeping to the budget: what is given up when memory is short, and in which order."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Any, TypeVar

from clarion._core.callsite import describe
from clarion._core.errors import DeviceMemoryError
from clarion._core.sizes import format_size
from clarion._runtime.driver.device import Device
from clarion._runtime.driver.queue import Queue
from clarion._runtime.memory.blocks import Allocation
from clarion._runtime.memory.clients import Clients, ClientUsage, Severity
from clarion._runtime.memory.holdings import SMALL_SHARE
from clarion._runtime.memory.residence import Residence
from clarion._runtime.memory.staging import Staging

_Result = TypeVar("_Result")
_HOLDERS_NAMED = 5


class Pressure(Residence):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.clients = Clients()
        self.staging = Staging(device, self._has_room_for_staging)
        self.clients.add(self.staging)

    def _remedies(self, shortfall: Callable[[], int]) -> Iterator[None]:
        """Yield at once, and then after each step that may free memory, cheapest first."""
        yield
        for severity in Severity:
            if severity is Severity.CRITICAL:
                for allocation in sorted(self.live(), key=attrgetter("stamp")):
                    if self.spill(allocation):
                        yield
            for client in self.clients.by_priority:
                self.clients.ask(client, max(shortfall(), 1), severity)
                yield

    def _excess(self, nbytes: int) -> int:
        """By how many bytes the budget would be exceeded if ``nbytes`` more were allocated."""
        others = self.clients.total()
        self.collect()
        return self._in_use + others + nbytes - self.limit

    def make_room(self, nbytes: int) -> None:
        """Free memory until ``nbytes`` more fit in the budget, or raise DeviceMemoryError."""
        if nbytes <= self.limit:
            for _ in self._remedies(lambda: self._excess(nbytes)):
                if (excess := self._excess(nbytes)) <= 0:
                    self._shrink_cache(-excess)
                    return
        raise self._refusal(nbytes)

    def room(self) -> int:
        """The bytes that would be free if everything that can be spilled were spilled."""
        return self.limit - self._immovable() - sum(x.in_use for x in self.clients.usages())

    def _immovable(self) -> int:
        resident = [each for each in self.live() if each.handle is not None]
        return sum(x.nbytes for x in resident if x.is_fixed or x.maps)

    def retrying(self, queue: Queue, command: Callable[..., _Result], *arguments: Any) -> _Result:
        """Run one driver command. If the driver is short of memory, free more and try again."""
        try:
            return command(*arguments)
        except DeviceMemoryError as error:
            failure = error.with_traceback(None)
        tried_with = None
        try:
            for _ in self._remedies(lambda: self.limit // SMALL_SHARE):
                if (usage := self._excess(0)) != tried_with:
                    tried_with = usage
                    self._shrink_cache(0)
                    queue.finish()
                    with suppress(DeviceMemoryError):
                        return command(*arguments)
            failure.add_note(_largest_holders(self.live(), self.clients.usages()))
            raise failure
        finally:
            # Its traceback refers to this frame, and that cycle would keep arrays alive.
            del failure

    def _has_room_for_staging(self, added: int, total: int) -> bool:
        if total > self.limit // SMALL_SHARE or (excess := self._excess(added)) > 0:
            return False
        self._shrink_cache(-excess)
        return True

    def _refusal(self, nbytes: int, obstacle: str = "") -> DeviceMemoryError:
        taken = self._excess(0) + self.limit
        obstacle = obstacle or (
            f"{format_size(taken)} is in use, and the limit is {format_size(self.limit)}"
        )
        return DeviceMemoryError(
            f"cannot allocate {format_size(nbytes)} on {self.device.name}: {obstacle}\n"
            + _largest_holders(self.live(), self.clients.usages())
        )

    def trim(self, nbytes: int | None) -> int:
        self.collect()
        freed = self._shrink_cache(0 if nbytes is None else max(self._cached() - nbytes, 0))
        wanted = self.staging.usage()[1] if nbytes is None else nbytes - freed
        return freed + self.staging.release(wanted, Severity.CRITICAL)

    def set_limit(self, limit: int) -> None:
        self.limit = limit
        self.staging.release(sum(self.staging.usage()) - limit // SMALL_SHARE, Severity.CRITICAL)
        # What cannot be moved stays, and later requests are refused until it is released.
        with suppress(DeviceMemoryError):
            self.make_room(0)
        self._shrink_cache(max(-self._excess(0), 0))


def _largest_holders(live: Iterable[Allocation], clients: Iterable[ClientUsage]) -> str:
    holders = Counter({f"client {each.name}": each.in_use + each.cached for each in clients})
    for allocation in live:
        if allocation.handle is not None:
            holders[describe(*allocation.site)] += allocation.nbytes
    largest = (+holders).most_common(_HOLDERS_NAMED)
    lines = "".join(f"\n{format_size(nbytes):>11}  {name}" for name, nbytes in largest)
    return f"Largest holders:{lines or ' none'}"
