"""Checking the launches of a program that knows nothing of the sanitizer.

A front end tells the monitor what the program does, and each launch runs the kernel's checked twin
instead. The program's own objects are unchanged, so it cannot see the hidden arguments.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from clarion._sanitizer import scalars
from clarion._sanitizer.batches import Batches, Enqueue
from clarion._sanitizer.launch import CheckedLaunch
from clarion._sanitizer.ledger import Launches, Ledger
from clarion._sanitizer.memory import Local, Memory
from clarion._sanitizer.ordering import Order, Point, Timeline, is_held
from clarion._sanitizer.program import CannotCheck, CheckedProgram
from clarion._sanitizer.records import Grid
from clarion._sanitizer.rewrite.program import RewrittenKernel
from clarion._sanitizer.scalars import Scalar
from clarion._sanitizer.sources import NO_SOURCE, Origin
from clarion._sanitizer.stacks import Stack
from clarion._sanitizer.tracking import Command, Root, Tracker
from clarion._sanitizer.workbench import ProgramQueue, Workbench

_REMEMBERED_LAUNCHES = 32
_POINTED = (Memory, Local)


class KnownProgram:
    def __init__(self, level: str) -> None:
        self._level = level
        self.built_from(Origin(why_unknown=NO_SOURCE))

    def built_from(self, origin: Origin) -> None:
        self.origin = origin
        self.twins: dict[Workbench, CheckedProgram] = {}

    def twin(self, bench: Workbench) -> CheckedProgram:
        if bench not in self.twins:
            origin = self.origin
            read = partial(origin.tokens, bench.compiler)
            self.twins[bench] = CheckedProgram(
                bench, read, origin.options, origin.texts, self._level
            )
        return self.twins[bench]


class KnownKernel:
    def __init__(self, program: KnownProgram, name: str, count: int) -> None:
        self.program, self.name = program, name
        self.arguments: list[Any] = [...] * count
        """The arguments that the front end has recorded, with an ellipsis for any unseen."""
        self.launches: dict[tuple[object, ...], CheckedLaunch] = {}
        self.judged: set[tuple[int, str | None]] = set()

    def describe(self, bench: Workbench) -> RewrittenKernel:
        """Return the rewritten kernel, or raise CannotCheck."""
        if why_unknown := self.program.origin.why_unknown:
            raise CannotCheck(self.name, why_unknown)
        return self.program.twin(bench).describe(self.name)[1]


class Monitor:
    def __init__(self, ledger: Ledger, has_pending_user_event: Callable[[], bool]) -> None:
        """While ``has_pending_user_event`` gives true, waiting for a kernel might never end."""
        self.ledger = ledger
        self.batches = Batches(ledger, has_pending_user_event)
        self.tracker = Tracker(ledger, self.batches)
        self.order = Order() if ledger.scope.level == "all" else None
        self.points: dict[int, Point] = {}
        """Maps each event to its command."""

    def enqueued(
        self, timeline: Timeline, waits: Sequence[int], event: int, kind: str = "command"
    ) -> Point | None:
        """Record a command's order, and return it, or None if races with it cannot be judged.

        ``kind`` is ``"marker"`` or ``"barrier"`` for those commands.
        """
        if self.order is None:
            return None
        awaited = [self.points.get(each) for each in waits] if waits else ()
        follows_all = kind in ("marker", "barrier") and not waits
        point = self.order.command(timeline, awaited, follows_all, kind == "barrier")
        if event:
            self.points[event] = point
        return (
            None if timeline.is_lent or (len(point.clock) > 1 and is_held(point.clock)) else point
        )

    def created_gate(self, event: int) -> None:
        """Record a user event, which may hold commands back until others have ended."""
        if self.order:
            self.points[event] = self.order.command(Timeline(True, is_gate=True), ())

    def note_waits(self, timeline: Timeline, waits: Sequence[int], arguments: list[Any]) -> None:
        """If a user event holds a launch back, assume that its memory is written by then."""
        clocks = [self.points[each].clock for each in waits if each in self.points]
        if any(map(is_held, (timeline.start, *clocks))):
            for each in arguments:
                if type(each) is Memory and each.written:
                    each.written.set(each.origin, each.nbytes)

    def ended(self, events: Iterable[int]) -> None:
        """Record that the program knows these commands to have ended."""
        if self.order:
            for each in events:
                self.order.has_ended(self.points.get(each))

    def finished(self, timeline: Timeline) -> None:
        if self.order:
            self.order.has_finished(timeline)

    def wants(self, kernel: KnownKernel, queue: ProgramQueue) -> bool:
        """Whether to check a kernel.

        A twin has its own program-scope variables, so if a program has any, all its kernels are
        checked whatever the filter says.
        """
        if self.ledger.scope.includes(kernel.name):
            return True
        program = kernel.program
        return program.origin.options.standard >= "CL2.0" and program.twin(queue.bench).has_globals

    def launch(
        self,
        queue: ProgramQueue,
        kernel: KnownKernel,
        arguments: list[Any],
        grid: Grid,
        stack: Stack,
        enqueue: Enqueue,
    ) -> tuple[CheckedLaunch, Any]:
        """Start the kernel's twin, and return the launch and its event, or raise CannotCheck."""
        key: list[object] = [queue.bench, grid]
        values = arguments[:]
        for position, each in enumerate(arguments):
            if type(each) is Scalar:
                values[position] = each.content
                if (position, each.kind) not in kernel.judged:
                    self._judge(kernel, queue.bench, position, each, stack)
            elif each is None or type(each) in _POINTED:
                key.append(each)
        if (launch := kernel.launches.get(tuple(key))) is None:
            _check_argument_kinds(kernel.describe(queue.bench), values)
            self.batches.settle(each.written for each in arguments if isinstance(each, Memory))
            twin = kernel.program.twin(queue.bench)
            launch = CheckedLaunch(twin, kernel.name, grid, values, self.ledger.scope.rules)
            if len(kernel.launches) >= _REMEMBERED_LAUNCHES:
                kernel.launches.clear()
            if launch.flags is None and all(x.lasts for x in key if isinstance(x, Memory)):
                kernel.launches[tuple(key)] = launch
        return launch, self.batches.start(queue, launch, values, stack, enqueue)

    def _judge(
        self, kernel: KnownKernel, bench: Workbench, position: int, given: Scalar, stack: Stack
    ) -> None:
        """Report a scalar argument whose type is not its parameter's.

        Only the first value of each kind is judged, or a random seed would sooner or later look
        like a float.
        """
        name, type, location = kernel.describe(bench).parameters[position]
        kernel.judged.add((position, given.kind))
        if what := scalars.mismatch(given, type):
            declared = type.name.replace("__private ", "").replace("const ", "")
            finding = stack.finding(
                "wrong-argument-type",
                f"the argument for {declared} {name} {what}",
                kernel.name,
                argument=name,
                notes=(f"{name} is declared at {location}: {location.text.strip()[:200]}",),
            )
            self.ledger.add([finding])

    def launched(
        self, launch: CheckedLaunch, arguments: list[Any], point: Point | None, stack: Stack
    ) -> None:
        if point is None:
            return
        offset = launch.grid.offset
        command = Command(
            stack, launch.described.name, point, offset if offset and any(offset) else ()
        )
        if launch.steady_uses and launch.steady_uses[0] is point.lane:
            # Only this lane has used the memory, and in the same way as before, so there is no
            # race.
            for root, key, changes in launch.steady_uses[1]:
                if root.changes != changes:
                    break
                root.uses[key] = command
            else:
                return
        uses = []
        for position, object, _ in launch.described.pointers:
            memory = arguments[position]
            # Leave out SVM, which kernels may share through atomics.
            if (
                object.granule
                and type(memory) is Memory
                and isinstance(memory.root, Root)
                and not memory.is_svm
            ):
                writes = object.is_written and memory.is_writable
                uses.append((memory.root, self.tracker.used_by_kernel(memory, writes, command)))
        is_alone = all(key[0] is point.lane for root, _ in uses for key in list(root.uses))
        steady = [(root, key, root.changes) for root, key in uses]
        launch.steady_uses = (point.lane, steady) if is_alone else None

    def ran_natively(self, refusal: CannotCheck | None, memories: Iterable[Memory]) -> None:
        """Count a launch that had no checks. Without a ``refusal``, the filter left it out."""
        if refusal is None:
            self.ledger.count(Launches.SKIPPED)
        else:
            self.ledger.ran_unchecked(refusal.unchecked)
        for each in memories:
            each.assume_written()


def _check_argument_kinds(kernel: RewrittenKernel, arguments: list[Any]) -> None:
    for (name, declared, _), each in zip(kernel.parameters, arguments):
        if each is ... or (declared.kind == "pointer") != (each is None or type(each) in _POINTED):
            raise CannotCheck(
                kernel.name, f"its argument for {name} was set in a way that is not followed"
            )
