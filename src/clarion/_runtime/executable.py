"""A plan together with what running it has added: its kernels, and its bundles."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from clarion._compiler.bundles import Bundle
from clarion._compiler.instructions import Instruction, Target
from clarion._compiler.plan import make_plan
from clarion._runtime.driver.programs import CompiledKernel


class Executable:
    """A plan for one set of live results, and the kernel of each step once all are built."""

    def __init__(
        self, instructions: Sequence[Instruction], live: Collection[int], target: Target
    ) -> None:
        plan = make_plan(instructions, live, target)
        self.instructions, self.target = instructions, target
        # The plan that runs in its place, if one of its kernels does not allow its group size.
        self.narrower: Executable | None = None
        self.steps = plan.steps
        self.scratch_slots = plan.scratch_slots
        self.addressed_like = plan.addressed_like
        self.live = tuple(live)
        self.kernels: Sequence[CompiledKernel] | None = None
        self.runs = 0
        # Once it has run often enough: the launches that stand for several, by their first step.
        self.bundles: dict[int, tuple[Bundle, CompiledKernel]] | None = (
            None if plan.steps[1:] else {}
        )
