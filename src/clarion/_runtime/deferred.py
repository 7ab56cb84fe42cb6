"""Errors that only the device can find, such as an index in an array that is out of bounds.

The operation computes a flag on the device and goes on with a harmless value. Its result, and all
that is computed from that, carries a :class:`Check`. The flag is read before any of those values
leaves the device, or replaces the elements of an existing array.
"""

from __future__ import annotations

import copy
import itertools
import threading
from collections.abc import Callable, Collection, Iterable
from operator import attrgetter

from clarion._core.callsite import Site, describe
from clarion._native import Tape, flows_of

_FlagReader = Callable[[], bool | Exception]
"""Waits for a flag and returns it, or returns the error that kept it from being computed."""

NO_CHECKS: frozenset[Check] = frozenset()
_numbers = itertools.count()


class Check:
    """An error to raise if a flag on the device turns out to be set.

    If ``spoils`` is true, the arrays that carry the check have no right value, and raise at every
    read. Otherwise the check belongs to an update that the device skipped. The values are then
    right, so the error is raised only once.
    """

    def __init__(self, read_flag: _FlagReader, error: Exception, spoils: bool, site: Site) -> None:
        self._read_flag: _FlagReader | None = read_flag
        self.error, self.spoils, self._site = error, spoils, site
        self.number, self.thread = next(_numbers), threading.current_thread()
        self.has_failed = self.was_raised = False

    @property
    def is_read(self) -> bool:
        return self._read_flag is None

    @property
    def may_raise(self) -> bool:
        return not self.is_read or (self.has_failed and (self.spoils or not self.was_raised))

    def read(self) -> None:
        """Wait for the flag. If this is interrupted, the check stays as it was."""
        if (read_flag := self._read_flag) is None:
            return
        outcome = read_flag()
        if isinstance(outcome, Exception):
            # The flush that failed has already raised this error.
            self.error, self.was_raised = outcome, True
        elif outcome:
            self.error.__notes__ = [f"The operation was called at {describe(*self._site)}"]
        self.has_failed, self._read_flag = bool(outcome), None


def remaining(checks: Iterable[Check]) -> frozenset[Check]:
    return frozenset([each for each in checks if each.may_raise])


def failed(checks: Collection[Check]) -> list[Check]:
    """Read the checks, and return those with an error to raise, earliest first."""
    for check in checks:
        check.read()
    return sorted(remaining(checks), key=attrgetter("number"))


def verify(checks: Collection[Check]) -> None:
    """Raise the earliest error among these checks, and mark all the failed ones as raised."""
    if failures := failed(checks):
        for check in failures:
            check.was_raised = True
        # Raise a copy, since a traceback on the stored error would keep the program's arrays alive.
        raise copy.copy(failures[0].error)


def blocking_update(of_values: Iterable[Check], of_target: frozenset[Check]) -> list[Check]:
    """Return the checks that must pass before values may be written into an existing array."""
    return [x for x in of_values if x.spoils and x.may_raise and x not in of_target]


class Dependencies:
    """The checks that each slot of one tape depends on. Only a tape with checks has this object."""

    def __init__(self) -> None:
        self._checks: dict[int, frozenset[Check]] = {}
        # For each empty array, such as a join's result, how many bytes are still to be written.
        self._unwritten: dict[int, int] = {}
        self._position = 0

    def of(self, slot: int) -> frozenset[Check]:
        return self._checks.get(slot, NO_CHECKS)

    def add(self, slot: int, checks: frozenset[Check]) -> None:
        self._checks[slot] = self.of(slot) | checks

    def follow(self, tape: Tape) -> None:
        """Pass the checks along the entries that were recorded since the previous call."""
        for reads, writes, unset in flows_of(tape, self._position):
            checks = self._of_all(reads)
            for slot in writes:
                if checks:
                    self.add(slot, checks)
                if unset is None:
                    self._unwritten.pop(slot, None)
                elif unset > 0 or slot in self._unwritten:
                    self._unwritten[slot] = self._unwritten.get(slot, 0) + unset
            self._position += 1

    def blocking(self, slot: int, operands: Iterable[int]) -> list[Check]:
        """Return the checks that must pass before ``operands`` are written to ``slot``."""
        if self._unwritten.get(slot, 0) > 0:
            # The array is still being filled and the program has not seen it, so this is no update.
            return []
        return blocking_update(self._of_all(operands), self.of(slot))

    def _of_all(self, slots: Iterable[int]) -> frozenset[Check]:
        found = NO_CHECKS
        for slot in slots:
            if checks := self._checks.get(slot):
                found = found | checks if found else checks
        return found
