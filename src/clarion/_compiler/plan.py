"""A tape's plan: its launches in order, and the life of each storage between them."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from clarion._compiler.instructions import Instruction, Target
from clarion._compiler.planner.expressions import Fused, leaf
from clarion._compiler.planner.groups import Group, gather
from clarion._compiler.planner.inlining import choose_statements
from clarion._compiler.planner.statements import Slots, Swap, make_statements
from clarion._compiler.schedule.gaps import schedule_gap_copy
from clarion._compiler.schedule.launches import Launch
from clarion._compiler.schedule.slices import slices
from clarion._compiler.schedule.stages import schedule
from clarion._compiler.schedule.tiling import views_of


@dataclass
class Step:
    launch: Launch
    position: int
    """The instruction that errors and explanations name."""
    reason: str
    """Why this is not part of an earlier kernel."""
    work: Fused
    """What to run in tiles if the launch's arrays do not fit on the device.

    For the first of two stages, that is the work of both. For a swap, it is a copy back.
    """
    stored: dict[int, str] = field(default_factory=dict)
    """Why each instruction whose value reaches memory here was not inlined."""
    swap: tuple[int, int] | None = None
    """After the launch, the two slots exchange their blocks."""
    is_second_stage: bool = False
    allocate: list[tuple[int, int]] = field(default_factory=list)
    """Slots that are first written here, with their sizes."""
    release: list[int] = field(default_factory=list)
    """Slots that nobody holds and no later step uses."""

    @property
    def slots(self) -> list[int]:
        """Those of the launch, and those that only tiles would need yet."""
        if self.work is self.launch.work:
            return self.launch.slots
        views = [view for views in views_of(self.work) for view in views]
        return list(dict.fromkeys([*self.launch.slots, *(view.slot for view in views)]))


@dataclass
class Plan:
    steps: list[Step]
    scratch_slots: int
    addressed_like: dict[int, int]


def make_plan(instructions: Sequence[Instruction], live: Container[int], target: Target) -> Plan:
    """Plan the instructions whose effect can be seen: ``live`` results, and writes to inputs."""
    slots = Slots(instructions)
    reasons = choose_statements(instructions, live, target)
    kernels = gather(make_statements(instructions, reasons, slots), target)

    # Backwards, so that a value that only its own kernel reads never reaches memory.
    steps: list[Step] = []
    read_later: set[int] = set()
    for kernel in reversed(kernels):
        written = kernel.stores if isinstance(kernel, Group) else [kernel.out.slot]
        needed = [slot for slot in written if slot < 0 or slot in live or slot in read_later]
        if needed:
            for step in reversed(list(_steps(kernel, needed, slots, target))):
                steps.append(step)
                read_later.update(step.launch.reads)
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
    return Plan(steps, len(slots.nbytes) - len(instructions), slots.addressed_like)


def _steps(kernel: Group | Swap, needed: list[int], slots: Slots, target: Target) -> Iterator[Step]:
    if isinstance(kernel, Swap):
        launch = schedule_gap_copy(kernel, slots.nbytes[kernel.replacement], target)
        reason = "it copies the elements that the write left alone into the array's new block"
        back = Fused(
            kernel.shape, (), [(kernel.out, leaf(kernel.out._replace(slot=kernel.replacement)))]
        )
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
