"""Deciding whether work runs in NumPy or on the device. The native hot path calls this policy.

Work is "bought" when it moves to the device, and "sold" when it goes back to NumPy.
"""

import atexit
import functools
import importlib
import itertools
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import CodeType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from _clarion_imports import Watcher
from clarion._core import dtypes, settings
from clarion._core.activity import HostRuns, placers, tell
from clarion._core.errors import ClarionError, NoDeviceError, Unsupported
from clarion._core.ownership import owner_of
from clarion._drop_in import compilers, costs, functions, moves, owners
from clarion._drop_in.advice import ADVICE
from clarion._native import drop_in
from clarion._native.drop_in import Account, Content, Function, Guarded, Proxy, Reason, state_of
from clarion._numpy import dispatch, fallback
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import DEVICE_NUMBERS
from clarion._runtime import deferred
from clarion._runtime.driver import discovery
from clarion._runtime.runtime import runtime_of
from clarion._runtime.tape import Runtime

LARGE = 1 << 15
"""Below this many elements, NumPy finishes an operation in the time that a launch takes."""

# These functions only read values out of an array, so they do not count as fallbacks.
_NO_FALLBACKS = ("save", "array2string", "array_repr", "array_str", "share")
_UNCHECKED = frozenset(["ignore", "warn"])


class Placement(drop_in.Placement):
    runtime: Runtime | None

    owner_of_class = staticmethod(owners.of_class)
    owner_of_builtin = staticmethod(owners.of_builtin)
    owner_of_file = staticmethod(owners.of_file)
    prepare_for_compiler = staticmethod(compilers.prepare)

    def __init__(self, is_forced: bool) -> None:
        self.is_forced, self.large = is_forced, 1 if is_forced else LARGE
        self.most_bytes = sys.maxsize
        self.main_thread = threading.main_thread().ident or 0
        self.array_type, self.exactness = Array, dtypes.is_exact
        self.dtype_numbers = frozenset(each.num for each in dtypes.ALL)
        self.number_types = DEVICE_NUMBERS - {np.longlong, np.ulonglong} | {np.int64, np.uint64}
        self.functions, self.methods = functions.functions(), functions.methods()
        self.draws, self.matrix_types, self.products = functions.draws(), {}, {}
        self.temporary_references = _temporary_references()
        self.accounts: dict[tuple[Any, ...], Account] = {}
        self._tariff: costs.Tariff | None = None
        # What the compiles of bought work were expected to cost, and what sold work had gained.
        self._credit = 0.0
        self._filters: list[Any] = []
        self._are_warnings_wanted = False

    # Deciding

    def is_library_code(self, code: CodeType) -> bool:
        return owner_of(code.co_filename) == "library"

    def account_at(self, code: CodeType, instruction: int, function: Function | None) -> Account:
        """Return an operation's account, by its position in the source.

        A statement is compiled in two forms, whose instructions differ but whose positions do not.
        """
        place = next(itertools.islice(code.co_positions(), max(instruction, 0) // 2, None))
        key = id(code), place, function
        if key not in self.accounts:
            self.accounts[key] = Account(code, place[0] or code.co_firstlineno, function)
        return self.accounts[key]

    def review(self, account: Account, work: float) -> None:
        """Buy or sell what repeats with an operation that is about to take about ``work`` ns."""
        side = [x for x in self.accounts.values() if x.latest and x.is_bought == account.is_bought]
        found = list(costs.stretches(account, side, self.clock))
        if account.is_bought:
            has_changed = any(self._sell(each, side) for each in found)
        else:
            has_changed = any(self._buy(each, 0, side) for each in found)
            has_changed = has_changed or self._buy(costs.Stretch([account], 0), work, side)
        if not has_changed:
            # The operation that starts a turn of the loop is the first to be reviewed again.
            for each in found[-1].accounts if found else ():
                each.next_review = max(each.next_review, each.runs + each.runs // 4 + 3)
            account.next_review = account.runs + account.runs // 4 + 1

    def _buy(self, stretch: costs.Stretch, work: float, unbought: Sequence[Account]) -> bool:
        accounts, tariff = stretch.accounts, self._tariff or costs.GPU
        gain = costs.promise(accounts, tariff) * stretch.future
        if work:
            gain += work * (1 - tariff.ratios[accounts[0].function.family])
        price = costs.price(accounts, tariff)
        opening = 0.0 if self.runtime else tariff.opening - max(costs.gain(unbought, tariff), 0)
        if not accounts or gain < price + max(opening, 0) * stretch.foresight:
            reason = costs.why_not(accounts, tariff)
            for each in accounts if not work else ():
                each.why_unbought = reason
            return False
        if self._tariff is None:
            return self._find_device() and self._buy(stretch, work, unbought)
        if self.runtime is None and not self.open_device():
            return False
        self._credit += max(2 * price, gain)
        costs.change_side(accounts, is_bought=True)
        return True

    def _sell(self, stretch: costs.Stretch, bought: Sequence[Account]) -> bool:
        runtime, tariff = self.runtime, self._tariff
        assert runtime is not None and tariff is not None
        spent = costs.build_cost(runtime.kernels.awaited, runtime.plans_made, tariff)
        overspent = spent - self._credit - max(costs.gain(bought, tariff), 0)
        if not costs.is_losing(stretch.accounts, tariff, overspent):
            return False
        self._credit += max(overspent, 0) + max(costs.gain(stretch.accounts, tariff), 0)
        costs.change_side(stretch.accounts, is_bought=False)
        return True

    def checks_arithmetic(self) -> bool:
        """Whether the program asks for floating-point errors, which the device cannot report."""
        if warnings.filters != self._filters:
            self._filters = list(warnings.filters)
            self._are_warnings_wanted = _are_warnings_wanted()
        modes = np.geterr().values()
        return not _UNCHECKED.issuperset(modes) or (self._are_warnings_wanted and "warn" in modes)

    def host_runs(self) -> dict[object, HostRuns]:
        return {
            x: HostRuns(
                f"{x.code.co_filename}:{x.line}", x.host_runs, ADVICE[Reason(x.reason)].label
            )
            for x in list(self.accounts.values())
        }

    # The device

    def _find_device(self) -> bool:
        try:
            self._tariff = costs.tariff_of(discovery.likely_default())
        except NoDeviceError as error:
            self._turn_off(error)
        return not self.is_off

    def open_device(self) -> bool:
        try:
            runtime = runtime_of()
        except NoDeviceError as error:
            self._turn_off(error)
            return False
        self._tariff, self.runtime = costs.tariff_of(runtime.device), runtime
        if not self.is_forced:
            # A sort or a factor needs room for several such arrays at once, and NumPy has it.
            self.most_bytes = min(runtime.pool.limit // 4, runtime.pool.max_allocation)
        return True

    def _turn_off(self, error: NoDeviceError) -> None:
        self.is_off = True
        cause = str(error).splitlines()[0].split(". ")[0].rstrip(".")
        print(f"clarion: running in NumPy alone. {cause}: see `clarion devices`.", file=sys.stderr)

    def move_up(self, content: Content) -> bool:
        with self.lock:
            if self.is_off or (self.runtime is None and not self.open_device()):
                return False
            assert self.runtime is not None
            if content.storage is None and not moves.move_up(content, self.runtime):
                content.is_up = False
                return False
            content.is_up = True
            return True

    def bring_home(self, content: Content) -> None:
        with self.lock:
            moves.bring_home(content)
            if any(state_of(each)[1] is None for each in content.proxies()):
                raise RuntimeError(
                    "a signal handler or finalizer used an array while it was moving"
                )

    def upload(self, values: NDArray[Any]) -> Array:
        assert self.runtime is not None
        return moves.upload(values, self.runtime)

    read = staticmethod(moves.read)
    rebased = staticmethod(moves.rebased)
    verify = staticmethod(deferred.verify)

    def is_refusal(self, error: Exception, account: Account) -> bool:
        """Return whether the device lacks a call, which NumPy will then run.

        A failure of the device is raised instead, since the device may yet carry the call out.
        """
        if isinstance(error, ClarionError):
            raise error
        account.is_refused |= isinstance(error, Unsupported) and not self.is_forced
        return isinstance(error, Unsupported)

    def fell_back(self, function: Any) -> None:
        """Count a fallback: an array is leaving the device for a function that only NumPy has."""
        name = function if isinstance(function, str) else dispatch.name_of(function)
        if not any(part in name for part in _NO_FALLBACKS):
            fallback.announce(name, settings.fallback() or ("warn" if self.is_forced else "silent"))
            tell("fallback", time.perf_counter_ns(), name)

    def call_clarion(
        self, callee: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any]
    ) -> Any:
        """Call one of Clarion's own functions with device arrays, so that it can write to them."""
        given: list[Array] = []

        def unwrapped(value: Any) -> Any:
            if type(value) is not Proxy:
                return value
            if not self.move_up(state_of(value)[0]):
                return np.asarray(value)
            given.append(state_of(value)[2])
            return given[-1]

        def own(value: Any) -> Any:
            # An argument may leave the device later, so the program must not keep a view of it.
            is_view = type(value) is Array and any(value._storage is x._storage for x in given)
            return value.copy("K") if is_view else value

        def convert(value: Any) -> Any:
            is_long = isinstance(value, list | tuple) and len(value) > LARGE
            found: list[Any] = []
            fallback.mapped(() if is_long else value, found.append)
            return fallback.mapped(value, unwrapped) if Proxy in map(type, found) else value

        result = callee(*map(convert, arguments), **{k: convert(x) for k, x in options.items()})
        return fallback.mapped(result, own) if given else result

    # Forking and exiting

    def before_exit(self) -> None:
        """Bring arrays to the host for finalizers, which run too late to use the device."""
        self.is_off = True
        if self.runtime is not None and owners.has_finalizer():
            for content in drop_in.contents():
                self.bring_home(content)

    def before_fork(self) -> None:
        self.lock.acquire()
        for content in drop_in.contents():
            moves.bring_home(content)


def _are_warnings_wanted() -> bool:
    for action, message, category, module, _ in warnings.filters:
        if issubclass(RuntimeWarning, category):
            if action in ("error", "always"):
                return True
            if message is None and module is None:
                return False
    return False


def _temporary_references() -> int:
    statement, held = Guarded(None, 0, 0), object()
    of_temporary, of_held = statement.binary(-1, object(), 0), statement.binary(-1, held, 0)
    # From Python 3.14, a call may borrow a variable's reference.
    return int(of_temporary) if of_temporary < of_held else 0


_current: list[Placement] = []


_watcher = functools.cache(Watcher)


def _add_scipys(module: ModuleType) -> None:
    importlib.import_module("clarion._drop_in.scipy_functions").add(_current[0], module)


def start(is_forced: bool | None = None) -> Placement:
    """Return the process's placement. It is by cost, unless ``CLARION_PLACEMENT=device``."""
    if not _current:
        drop_in.operators[:] = functions.operators()
        atexit.register(lambda: _current[0].before_exit())
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=lambda: _current[0].before_fork(),
                after_in_parent=lambda: _current[0].lock.release(),
                after_in_child=_after_fork,
            )
    if not _current or is_forced is not None:
        _current[:] = [
            Placement(settings.placement() == "device" if is_forced is None else is_forced)
        ]
        _current[0].activate()
        placers[:] = _current
        for name in ("ndimage", "signal", "sparse", "sparse.linalg", "special"):
            _watcher().after_import(f"scipy.{name}", _add_scipys)
    return _current[0]


def _after_fork() -> None:
    """The driver's threads are gone, so the child has NumPy alone."""
    _current[0].is_off = True
    for content in drop_in.contents():
        content.is_up = False
    _current[0].lock.release()
