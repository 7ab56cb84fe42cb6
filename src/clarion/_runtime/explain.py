"""The pending work of a tape, in words."""

from clarion._runtime.tape import Tape


def explain(tape: Tape) -> str:
    return tape.exclusively(_describe, tape)


def _describe(tape: Tape) -> str:
    steps = tape.pending_plan().steps
    device, schedule = tape.runtime.device, tape.runtime.target.schedule
    lines = [
        f"{_counted(len(tape.sites), 'pending operation')} in {_counted(len(steps), 'kernel')} "
        f"on {device.name} ({schedule} schedule)"
    ]
    for number, step in enumerate(steps, 1):
        launch = step.launch
        lines += [
            "",
            f"kernel {number}: {launch.source.name}, "
            f"{_counted(launch.groups, 'work-group')} of {launch.sizes[1][0]}",
        ]
        if number > 1:
            lines.append(f"  is separate because {step.reason}")
        for position, reason in step.stored.items():
            lines.append(f"  stores the value from {tape.site(position)} because {reason}")
    for source in {step.launch.source: None for step in steps}:
        lines += ["", f"// source of {source.name}", source.text]
    return "\n".join(lines)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
