"""A tape's plan, together with what running it has added: its kernels, and its bundles."""

from clarion._compiler import bundles
from clarion._compiler.instructions import Call, Instruction, Param, Target, View
from clarion._compiler.plan import Step, make_plan
from clarion._native import CALL_FLAG, STREAM_FLAG, WRITE_FLAG, Trace, core

# In nanoseconds, by schedule: a small kernel's launch, and its turn in a bundle.
_LAUNCH_TIME, _BUNDLED_TIME = {"gpu": 7000, "cpu": 5000}, {"gpu": 1200, "cpu": 100}


class Executable(core.Plan):
    """A plan that serves every tape of one form, as long as its guards hold for the sizes."""

    steps: list[Step]

    def __init__(self, tape: core.Tape, target: Target) -> None:
        self.target, self.trace = target, Trace()
        try:
            plan = make_plan(instructions_of(tape, self.trace), set(tape.live_slots()), target)
            may_join = [bundles.can_join(step, target) for step in plan.steps]
        finally:
            self.trace.close()
        self.steps, self.unwritten = plan.steps, plan.unwritten
        self.scratch_slots, self.addressed_like = plan.scratch_slots, plan.addressed_like
        self.stretches = bundles.find_stretches(plan.steps, may_join)
        if not self.stretches:
            self.bundles = {}
        bundled = sum(len(each.steps) for each in self.stretches)
        # The interpreter takes one launch too.
        launches = len(plan.steps) - bundled + len(self.stretches) - 1
        times = _LAUNCH_TIME[target.schedule], _BUNDLED_TIME[target.schedule]
        self.overhead = max(launches, 0) * times[0] + bundled * times[1]


def instructions_of(tape: core.Tape, trace: Trace | None = None) -> list[Instruction]:
    """Decode a tape. With a trace, its sizes are symbols."""
    found = []
    for entry in core.entries_of(tape, trace, View, Param):
        loop, flags, mask, shape, nbytes, out, operands = entry
        if flags & CALL_FLAG:
            operands = (out, *operands)
            written = tuple([x for x in operands[mask:] if isinstance(x, View)])
            call = Call(shape[0], shape[1], shape[2], written)
            found.append(Instruction(loop.operation, (), operands, (), out, call=call))
            continue
        instruction = Instruction(loop.operation, shape, operands, loop.dtypes, out)
        if mask:
            instruction.axes = tuple([axis for axis in range(len(shape)) if mask >> axis & 1])
        if flags & WRITE_FLAG:
            instruction.swappable_bytes = nbytes
        else:
            instruction.new_bytes = nbytes
        instruction.may_stream = flags & STREAM_FLAG != 0
        found.append(instruction)
    return found
