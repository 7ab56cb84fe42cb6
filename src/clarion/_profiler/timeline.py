"""A recording as tracks of bars, one for each thread and each queue, and as a Chrome trace."""

from collections import defaultdict
from typing import Any, NamedTuple

from clarion._core.source_lines import code_at
from clarion._profiler.summary import Summary

_FORMAT, _VERSION = "clarion profile", 1


class Bar(NamedTuple):
    """Times are nanoseconds since the profile opened."""

    start: int
    duration: int
    kind: str
    name: str
    line: str
    nbytes: int
    flops: int = 0
    kernel: str = ""
    """The kernel's name in its source."""


def tracks(summary: Summary) -> dict[tuple[str, str], list[Bar]]:
    """Return each track's bars. A key is the owner, "Python" or a device, and the track's name."""
    recording, found = summary.recording, defaultdict(list)
    labels = {name: launched.label for name, launched in summary.sources.items()}

    def since_start(began: int, ended: int) -> tuple[int, int]:
        return max(began - recording.began, 0), ended - began

    for span in summary.spans:
        times, name = since_start(span.began, span.ended), span.name
        if span.kind == "compile":
            name = "; ".join(labels.get(each, each) for each in name.split(", "))
        name = f"{span.kind}: {name}" if name else span.kind
        found["Python", span.thread].append(
            Bar(*times, span.kind, name, summary.line(span.site), span.nbytes)
        )
    if host := summary.host_lines:
        in_numpy = {each.line for each in host.runs}
        for each in host.stretches:
            kind = "numpy" if each.line in in_numpy else "python"
            found["Python", f"{host.thread}, sampled"].append(
                Bar(
                    *since_start(each.began, each.ended),
                    kind,
                    code_at(each.line) or kind,
                    each.line,
                    0,
                )
            )
    for command in summary.commands:
        began = recording.host_time(command.queue, command.began)
        times = since_start(began, began + command.ended - command.began)
        if command.site is None:
            copy: Any = command.what
            bar = Bar(*times, copy[0], copy[0], "", copy[1])
        else:
            label, name, _, cost = summary.launched(command.what)
            kind = "estimated kernel" if command.is_estimate else "kernel"
            line = summary.line(command.site)
            bar = Bar(*times, kind, label, line, cost.nbytes, cost.flops, name)
        found[owner_of(summary, summary.device_of(command.queue)), command.queue.name].append(bar)
    order = sorted(found, key=lambda track: (track[0] != "Python", track))
    return {track: sorted(found[track], key=lambda x: (x.start, -x.duration)) for track in order}


def owner_of(summary: Summary, device: Any) -> str:
    """Return a device's name, with a number if an earlier device has the same name."""
    namesakes = [x._handle for x in summary.recording.usage if x.name == device.name]
    number = list(dict.fromkeys(namesakes)).index(device._handle)
    return f"{device.name} #{number + 1}" if number else str(device.name)


def memory(summary: Summary) -> dict[Any, list[tuple[int, int]]]:
    """For each device that was used, the bytes in use from each moment on."""
    recording = summary.recording
    return {
        device: sorted((max(at - recording.began, 0), nbytes) for at, nbytes in usage.samples)
        for device, usage in recording.usage.items()
        if usage.listed_at > 0
    }


def trace(summary: Summary) -> dict[str, Any]:
    """Chrome's trace event format, which Perfetto opens. Its times are microseconds."""
    events: list[dict[str, Any]] = []
    processes: dict[str, int] = {}

    def process(owner: str) -> int:
        if owner not in processes:
            pid = processes[owner] = len(processes) + 1
            events.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": owner}})
        return processes[owner]

    for number, ((owner, name), bars) in enumerate(tracks(summary).items(), 1):
        place = {"pid": process(owner), "tid": number}
        events.append({"ph": "M", "name": "thread_name", **place, "args": {"name": name}})
        for bar in bars:
            details = {
                "line": bar.line,
                "bytes": bar.nbytes,
                "flops": bar.flops,
                "kernel": bar.kernel,
            }
            events.append(
                {"ph": "X", "name": bar.name, "cat": bar.kind, **place}
                | {"ts": bar.start / 1e3, "dur": bar.duration / 1e3}
                | {"args": {key: value for key, value in details.items() if value}}
            )
    for device, samples in memory(summary).items():
        counter = {"ph": "C", "name": "memory", "pid": process(owner_of(summary, device))}
        events += [counter | {"ts": at / 1e3, "args": {"bytes in use": n}} for at, n in samples]
    return {"traceEvents": events, "otherData": {"format": _FORMAT, "version": _VERSION}}
