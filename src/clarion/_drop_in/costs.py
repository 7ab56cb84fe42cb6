"""The cost model that decides whether work runs in NumPy or on the device.

Work stays in NumPy until the time that a kernel would have saved pays for compiling it. It is then
"bought" for the device, and "sold" back if it loses time there.

Every figure is an estimate from sizes and counts. None comes from the clock or from a cache, so a
program makes the same choices, and so gives the same bits, at every run. Times are in nanoseconds.
"""

from collections.abc import Iterator, Sequence
from sys import _getframe
from types import FrameType
from typing import NamedTuple

from clarion._drop_in.functions import Family
from clarion._native.drop_in import Account, Guarded, Reason, Statement
from clarion._runtime.driver.device import Device

_SECOND = 1e9


class Tariff(NamedTuple):
    """The costs on one kind of device."""

    ratios: dict[Family, float]
    """For each family of work, the device's time divided by NumPy's."""
    operation: float
    wait: float
    byte: float
    opening: float
    """The time to open the driver, and to close it at exit."""
    kernel: float
    """The time to compile one. A stretch needs one, plus about one for every two lines."""


def _ratios(*values: float) -> dict[Family, float]:
    return dict(zip(Family, values))


GPU = Tariff(_ratios(0.03, 0.02, 0.05, 0.1, 0.1), 5e3, 25e3, 0.08, 1.0 * _SECOND, 0.1 * _SECOND)
"""The best case, which is assumed until the driver has said which device there is."""
_INTEGRATED_GPU = Tariff(
    _ratios(0.3, 0.15, 0.5, 0.5, 0.7), 8e3, 100e3, 0.15, 0.5 * _SECOND, 0.3 * _SECOND
)
_CPU = Tariff(_ratios(0.25, 0.25, 0.7, 1.6, 1.05), 10e3, 60e3, 0.2, 0.5 * _SECOND, 1.0 * _SECOND)

_PLAN = 3e6
# The estimates are rough, so the device must promise to save at least this share of the time.
_LEAST_SHARE = 0.25
# Work that is certain to come has not cost any time in NumPy yet. So it can afford a dearer
# compile, and still take less than twice NumPy's time.
_FORESIGHT = 1.7
# Bought work is sold once it has lost _MOST_LOSS. Its price is then multiplied by _DISTRUST.
_MOST_LOSS, _DISTRUST = 0.03 * _SECOND, 4


def tariff_of(device: Device) -> Tariff:
    if device.kind == "cpu":
        return _CPU
    return _INTEGRATED_GPU if device.capabilities.unified_memory else GPU


class Stretch(NamedTuple):
    """Operations that repeat together, and so are bought and sold together."""

    accounts: list[Account]
    future: float
    """The work that is expected to come, as a multiple of their work so far."""
    foresight: float = 1
    """The factor by which ``future`` was raised. It may pay for compiles, which a cache saves the
    next time, but not for opening the driver."""


def stretches(account: Account, accounts: Sequence[Account], clock: int) -> Iterator[Stretch]:
    """Yield the stretches that the running operation is part of, the widest first."""
    # Without other knowledge, work is expected to go on for as long as it has so far.
    usual = 1.0
    for loop, done, left in reversed(list(_running_loops())):
        inside = [each for each in accounts if each.latest > loop.began]
        share = min((clock - loop.began) / max(sum(each.runs for each in inside), 1), 1)
        future = _FORESIGHT * share * left / done
        if account.first > loop.began:
            # It has never run outside this loop, so it probably ends with it.
            usual = min(usual, future)
        yield Stretch(inside, max(future, usual), _FORESIGHT if future >= usual else 1)
    if account.previous:
        cycle = [each for each in accounts if each.latest > account.previous]
        # A function that a loop calls twice has a short cycle of its own, inside the loop's.
        others = [x for x in accounts if clock - x.period <= x.latest <= account.previous]
        if others:
            yield Stretch(cycle + others, usual)
        yield Stretch(cycle, usual)


def _running_loops() -> Iterator[tuple[Statement, int, int]]:
    """Yield the running loops, innermost first, each with its finished and its remaining turns."""
    frame: FrameType | None = _getframe(1)
    while frame is not None:
        loops = [x for x in frame.f_code.co_consts if type(x) is Guarded and x.turns_done > 0]
        for loop in sorted(loops, key=lambda each: -each.first_line):
            is_inside = loop.first_line <= (frame.f_lineno or 0) <= loop.last_line
            if is_inside and loop.turns_done < loop.length:
                yield loop, loop.turns_done, loop.length - loop.turns_done
        frame = frame.f_back


def _saving(accounts: Sequence[Account], tariff: Tariff) -> float:
    return sum(
        each.work * (1 - tariff.ratios[each.function.family]) - each.runs * tariff.operation
        for each in accounts
    )


def gain(accounts: Sequence[Account], tariff: Tariff) -> float:
    """Return the time that the device has saved, or would have, not counting compiles."""
    moved = sum(each.moved - each.forced for each in accounts)
    waits = sum(each.waits for each in accounts)
    return _saving(accounts, tariff) - moved * tariff.byte - waits * tariff.wait


def _is_clear(saving: float, accounts: Sequence[Account]) -> bool:
    return saving > _LEAST_SHARE * sum(each.work for each in accounts)


def promise(accounts: Sequence[Account], tariff: Tariff) -> float:
    """Return the gain if it is large enough to act on, or else 0."""
    found = gain(accounts, tariff)
    return found if _is_clear(found, accounts) else 0


def price(accounts: Sequence[Account], tariff: Tariff) -> float:
    """Return the estimated time to compile the kernels for these operations."""
    dearest_last = sorted(accounts, key=lambda each: each.distrust)
    lines = {(id(each.code), each.line): each.distrust for each in dearest_last}
    return (1 + sum(lines.values()) / 2) * tariff.kernel


def why_not(accounts: Sequence[Account], tariff: Tariff) -> Reason:
    if promise(accounts, tariff) > 0:
        return Reason.UNPAID
    return Reason.TRANSFERS if _is_clear(_saving(accounts, tariff), accounts) else Reason.NO_GAIN


def is_losing(accounts: Sequence[Account], tariff: Tariff, overspent: float) -> bool:
    """Whether bought work should be sold.

    ``overspent`` is what compiles and plans have cost beyond their price and all gains.
    """
    return gain(accounts, tariff) < -_MOST_LOSS or overspent > 0


def build_cost(kernels: int, plans: int, tariff: Tariff) -> float:
    return kernels * tariff.kernel + plans * _PLAN


def change_side(accounts: Sequence[Account], is_bought: bool) -> None:
    for each in accounts:
        each.is_bought = is_bought
        each.runs = each.moved = each.waits = each.forced = 0
        each.work, each.next_review = 0, 3
        each.distrust *= 1 if is_bought else _DISTRUST
