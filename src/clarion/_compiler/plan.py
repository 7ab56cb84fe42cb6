"""A tape's plan: its launches in order, and the life of each storage between them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from clarion._compiler.instructions import Instruction, Target
from clarion._compiler.planner.expressions import Fused, leaf
from clarion._compiler.planner.forwarding import Forwarder
from clarion._compiler.planner.groups import Kernel, make_groups
from clarion._compiler.planner.inlining import choose_statements
from clarion._compiler.planner.statements import Invocation, Slots, Swap, make_statements
from clarion._compiler.primitives.kernels import schedule_call
from clarion._compiler.schedule.gaps import schedule_gap_copy
from clarion._compiler.schedule.launches import Launch
from clarion._compiler.schedule.slices import slices
from clarion._compiler.schedule.stages import schedule
from clarion._compiler.schedule.tiling import views_of
from clarion._native import core


class Step(core.Step):
    launch: Launch

    def __init__(
        self,
        launch: Launch,
        position: int,
        reason: str,
        work: Fused | None,
        stored: dict[int, str] | None = None,
        swap: tuple[int, int] | None = None,
        is_second_stage: bool = False,
    ) -> None:
        super().__init__(launch, position, swap, is_second_stage)
        # Why this is not part of an earlier kernel.
        self.reason = reason
        # What to run in tiles if the launch's arrays do not fit on the device. For the first of two
        # stages, that is the work of both. For a swap, it is a copy back. A primitive has none.
        self.work = work
        # Why each instruction whose value reaches memory here was not inlined.
        self.stored = stored or {}
        # Those of the launch, and those that only tiles would need yet.
        self.slots = launch.slots
        if work is not None and work is not launch.work:
            views = [view for views in views_of(work) for view in views]
            self.slots = list(dict.fromkeys([*launch.slots, *(view.slot for view in views)]))


@dataclass
class Plan:
    steps: list[Step]
    unwritten: list[tuple[int, int]]
    """The live results that no step sets, with their sizes."""
    scratch_slots: int
    addressed_like: dict[int, int]


def make_plan(instructions: Sequence[Instruction], live: Collection[int], target: Target) -> Plan:
    """Plan the instructions whose effect can be seen: ``live`` results, and writes to inputs."""
    slots = Slots(instructions)
    reasons = choose_statements(instructions, live, target)
    forwarder = Forwarder(instructions, live, target)
    kernels = make_groups(make_statements(instructions, reasons, slots, forwarder), target)

    # Backwards, so that a value that only its own kernel reads never reaches memory.
    steps: list[Step] = []
    used_later: set[int] = set()
    for kernel in reversed(kernels):
        needed = [x for x in _written(kernel) if x < 0 or x in live or x in used_later]
        if needed:
            for step in reversed(list(_steps(kernel, needed, slots, target))):
                steps.append(step)
                used_later.update(step.launch.reads)
    steps.reverse()

    last_step: dict[int, Step] = {}
    for step in steps:
        for slot in step.slots:
            if slot >= 0:
                if slot not in last_step:
                    step.allocate.append((slot, slots.nbytes[slot]))
                last_step[slot] = step
    for slot, step in last_step.items():
        if slot not in live:
            step.release.append(slot)
    unwritten = [(slot, slots.nbytes[slot]) for slot in live if slot not in last_step]
    return Plan(steps, unwritten, len(slots.nbytes) - len(instructions), slots.addressed_like)


def _written(kernel: Kernel) -> Collection[int]:
    if isinstance(kernel, Invocation):
        return [view.slot for view in kernel.instruction.written]
    return [kernel.out.slot] if isinstance(kernel, Swap) else kernel.stores


def _steps(kernel: Kernel, needed: list[int], slots: Slots, target: Target) -> Iterator[Step]:
    if isinstance(kernel, Invocation):
        reason = "it is a sort, scan or other primitive"
        yield Step(schedule_call(kernel.instruction), kernel.position, reason, None)
        return
    if isinstance(kernel, Swap):
        launch = schedule_gap_copy(kernel, slots.nbytes[kernel.replacement], target)
        reason = "it copies the elements that the write left alone into the array's new block"
        back = Fused(kernel.shape, (), [(kernel.out, leaf(kernel.out.in_slot(kernel.replacement)))])
        yield Step(
            launch, kernel.position, reason, back, swap=(kernel.out.slot, kernel.replacement)
        )
        return
    fused = Fused(kernel.shape, kernel.axes, [kernel.stores[slot] for slot in needed])
    stored = {each.position: each.reason for each in kernel.statements if each.out.slot in needed}
    position, reason = max(stored), kernel.reason
    for part in slices(fused, slots, target):
        (first, _), *rest = schedule(part, slots, target)
        yield Step(first, position, reason, part, stored)
        for launch, work in rest:
            reason = "it combines the partial results of the kernel before it"
            yield Step(launch, position, reason, work, is_second_stage=True)
        reason, stored = "one launch of all that work would keep a display waiting too long", {}
