"""Telling PoCL's compiles from the launches that cause them.

PoCL generates a kernel's machine code at its first launch, on one of its own threads, and again
for another size of group or a far larger grid. OpenCL reports none of this. The launch just starts
late, and then runs slowly, since its code and the memory that it touches must be paged in.
"""

from collections import defaultdict
from statistics import median_low
from typing import Any

from clarion._core.activity import Span
from clarion._profiler.recording import LATE, Command, Recording
from clarion._runtime.driver.capabilities import POCL

THREAD = "PoCL's compiler"


def without_compiles(recording: Recording) -> tuple[list[Command], list[Span]]:
    """Return the timed commands with only their own time, and a span for each hidden compile."""
    commands, compiles = recording.commands[:], []
    if not recording.late_starts:
        return commands, []
    alike: dict[object, list[Command]] = defaultdict(list)
    for command in commands:
        alike[getattr(command.what, "likeness", None)].append(command)
    for index, ready in recording.late_starts.items():
        command = commands[index]
        launch: Any = command.what
        # The work of a user's kernel is unknown, so any of its launches may be a first one.
        first, *later = [command] if launch.likeness is None else alike[launch.likeness]
        if first is not command or command.queue.device.platform.name != POCL:
            continue
        # Another stream's kernel may have kept the device busy.
        ready = max([ready, *(x.ended for x in commands if x.ended <= command.began)])
        if command.began - ready <= LATE:
            continue
        if later:
            usual = median_low([each.ended - each.began for each in later])
            commands[index] = command = command._replace(
                began=max(command.began, command.ended - usual)
            )
        assert command.site is not None
        times = [recording.host_time(command.queue, each) for each in (ready, command.began)]
        compiles.append(Span("compile", launch.kernel_text()[0], 0, command.site, THREAD, *times))
    return commands, compiles
