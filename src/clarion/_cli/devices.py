"""``clarion devices``."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from clarion._core.sizes import format_size
from clarion._runtime.driver import discovery
from clarion._runtime.driver.device import Device


def show_devices(console: Console) -> None:
    """List the devices. If there is no default device, then raise the error that says why."""
    survey = discovery.survey()
    for number, device in enumerate(survey.devices):
        console.print(Text(f"{number}: {device.name}", style="bold"))
        table = Table.grid(padding=(0, 0, 0, 3), pad_edge=True)
        for label, value in _facts(device):
            table.add_row(Text(label, style="dim"), Text(value))
        console.print(table)
        console.print()
    default = discovery.get_device()
    for problem in survey.skipped:
        console.print(Text(f"skipped {problem}"))
    console.print(Text(f"default: {survey.devices.index(default)} ({default.name})"))


def _facts(device: Device) -> list[tuple[str, str]]:
    can = device.capabilities
    features = {
        "fp64": can.fp64,
        "fp16": can.fp16,
        "denormals": can.denormals,
        "correct rounding": can.correct_rounding,
        "SVM": can.svm is not None,
        "USM buffers": can.usm,
        "sub-groups": can.subgroups,
        "inline PTX": can.inline_ptx,
    }
    shared = ", shared with the host" if can.unified_memory else ""
    fault = discovery.fault(device)
    return [
        ("driver", f"{device.platform} {device.driver_version}"),
        ("kind", f"{device.kind}, {can.compute_units} compute units"),
        ("memory", f"{format_size(can.global_memory)}{shared}"),
        ("largest array", format_size(can.max_allocation)),
        ("work-group", f"{can.max_group_size} items, {format_size(can.local_memory)} local"),
        ("has", ", ".join(name for name, has in features.items() if has) or "-"),
        ("lacks", ", ".join(name for name, has in features.items() if not has) or "-"),
        *([("unusable", fault)] if fault else []),
    ]
