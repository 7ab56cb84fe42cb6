"""Describing a tape's pending work, for ``clarion.explain``."""

from clarion._compiler.plan import make_plan
from clarion._core.callsite import Describer
from clarion._runtime.executable import instructions_of
from clarion._runtime.tape import Tape


def explain(tape: Tape) -> str:
    return tape.exclusively(_describe, tape)


def _describe(tape: Tape) -> str:
    steps = make_plan(instructions_of(tape), set(tape.live_slots()), tape.runtime.target).steps
    device, schedule = tape.runtime.device, tape.runtime.target.schedule
    lines = [
        f"{_counted(tape.length, 'pending operation')} in {_counted(len(steps), 'kernel')} "
        f"on {device.name} ({schedule} schedule)"
    ]
    if tape.is_small:
        lines.append("This work is small, so it is interpreted until it has been repeated often.")
    line_of = Describer()
    for number, step in enumerate(steps, 1):
        launch = step.launch
        lines += [
            "",
            f"kernel {number}: {launch.source.name}, "
            f"{_counted(launch.groups, 'work-group')} of {launch.group_size}",
        ]
        if number > 1:
            lines.append(f"  is separate because {step.reason}")
        for position, reason in step.stored.items():
            line = line_of(tape.site(position))
            lines.append(f"  stores the value from {line} because {reason}")
    for source in {step.launch.source: None for step in steps}:
        lines += ["", f"// source of {source.name}", source.text]
    return "\n".join(lines)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
